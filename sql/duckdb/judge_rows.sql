{# Types every row and applies the rules and flags. Rejected rows stay, with their text and their reasons. #}
{% set unreadable = readings.items() | selectattr("1.unreadable") | list %}
{% set coded = readings.items() | selectattr("1.unknown_word") | list %}
WITH typed AS (
    {% include "duckdb/typed_rows.sql" %}

), timed AS (
    SELECT
        *,
        {% include "duckdb/condition_columns.sql" %}

    FROM typed
), judged AS (
    SELECT
        *,
        CASE
            WHEN malformed_line IS NOT NULL THEN 'T002: line ' || source_line_number
                || ' does not have the fields that the header names'
            WHEN false
            {% for name, reading in unreadable %}
                OR {{ reading.unreadable }}
            {% endfor %}
            {% for rule in contract.rules.values() %}
                OR ({{ rule.reject_when }})
            {% endfor %}
            THEN concat_ws(
                '; ', NULL
            {% for name, reading in unreadable %}
                , if({{ reading.unreadable }}, 'T001: {{ name }} is not a valid {{ contract.columns[name].type }}', NULL)
            {% endfor %}
            {% for code, rule in contract.rules.items() %}
                , if({{ rule.reject_when }}, {{ (code ~ ": " ~ rule.reason) | literal }}, NULL)
            {% endfor %}
            )
        END AS rejection_reason
    FROM timed
)
SELECT
    raw_id,
{% for name in readings %}
    {{ name | id }},
{% endfor %}
    rejection_reason,
{% if contract.flags %}
    CASE WHEN ({{ contract.flags.values() | map(attribute="flag_when") | join(") OR (") }}) THEN concat_ws(
        ','
    {% for code, flag in contract.flags.items() %}
        , if({{ flag.flag_when }}, '{{ code }}', NULL)
    {% endfor %}
    ) END AS quality_flags,
{% endif %}
    {# JSON in one concatenation: each further function costs time on every chunk of rows. #}
    CASE WHEN rejection_reason IS NOT NULL THEN concat(
        '{"source_line_number":', source_line_number,
        ',"malformed_line":' || to_json(malformed_line),
    {% for name in readings %}
        {% if rows.columns[name].kind == "text" %}
        ',"{{ name }}":' || to_json({{ ("raw " ~ name) | id }}),
        {% else %}
        ',"{{ name }}":"', {{ ("raw " ~ name) | id }}, '"',
        {% endif %}
    {% endfor %}
        '}'
    ) END AS rejected_text,
{% if coded %}
    CASE WHEN {{ coded | map(attribute="1.unknown_word") | join(" OR ") }} THEN concat_ws(
        ','
    {% for name, reading in coded %}
        , if({{ reading.unknown_word }}, '{{ name }}', NULL)
    {% endfor %}
    ) END AS unknown_words,
{% else %}
    NULL::VARCHAR AS unknown_words,
{% endif %}
FROM judged
