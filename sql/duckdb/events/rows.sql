{% import "duckdb/events/parts.sql" as parts %}
{# Each event's values as text. `columns` has, for each column, the fields that may hold it. #}
{% macro value(field) %}{{ "message_key" if field == message_key else "found[%d]" % (fields.index(field) + 1) }}{% endmacro %}
{% macro any_of(spellings) %}coalesce({% for field in spellings %}{{ value(field) }}, {% endfor %}NULL::VARCHAR){% endmacro %}
{% set key %}{% for field in primary_key %}{{ value(field) }}{{ " || chr(31) || " if not loop.last }}{% else %}key{% endfor %}{% endset %}
SELECT
{% for name, spellings in columns.items() %}
    {{ any_of(spellings) }} AS {{ name | id }},
{% endfor %}
{% if has_keys %}
    {{ key }} AS {{ added.KEY }},
    if(is_deletion, 'true', NULL) AS {{ deleted }}, if(is_deletion, 'true', NULL) AS {{ added.IS_DELETION }},
{% endif %}
    if(is_deletion IS NOT true AND (found IS NULL {{ "OR (" ~ key ~ ") IS NULL" if primary_key }}
    {% for spellings in required %}
        OR {{ any_of(spellings) }} IS NULL
    {% endfor %}
    ),
        coalesce(left(event, 1000), ''), NULL) AS {{ added.MALFORMED }},
    message_key AS {{ message_key }},
    its_partition AS {{ added.PARTITION }}, its_offset AS {{ added.OFFSET }}, event AS {{ added.EVENT }}
FROM (
    SELECT *, CASE WHEN regexp_matches(record, '^\s*\{') THEN try(json_extract_string(record, [
{% for field in fields %}
        {{ ("/" ~ field | replace("~", "~0") | replace("/", "~1")) | literal }},
{% endfor %}
    ])) END AS found
    FROM (SELECT * REPLACE (nullif(message_key, '') AS message_key), {{ parts.record(longest) }} AS record FROM events)
)
