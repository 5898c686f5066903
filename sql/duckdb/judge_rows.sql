{# Types every row and applies the rules. Rejected rows stay, with their text and their reasons. #}
{% set unreadable = readings.items() | selectattr("1.unreadable") | list %}
{% set coded = readings.items() | selectattr("1.unknown_word") | list %}
WITH raw AS (
    SELECT
        raw_id, source_line_number, malformed_line,
    {% for name in readings %}
        {{ name | id }} AS {{ ("raw " ~ name) | id }},
    {% endfor %}
    FROM ({{ rows.query }})
), typed AS (
    SELECT
        *,
    {% for name, column in contract.columns.items() %}
        {{ readings[name].value if name in readings else "NULL::" ~ column.duckdb_type }} AS {{ name | id }},
    {% endfor %}
    FROM raw
), timed AS (
    SELECT
        *,
        (epoch_us({{ contract.roles.dropoff | id }}) - epoch_us({{ contract.roles.pickup | id }})) / 1e6
            AS duration_seconds
    FROM typed
), judged AS (
    SELECT
        *,
        CASE
            WHEN malformed_line IS NOT NULL THEN 'T002'
            WHEN false
            {% for name, reading in unreadable %}
                OR {{ reading.unreadable }}
            {% endfor %}
            {% for rule in contract.rules.values() %}
                OR ({{ rule.reject_when }})
            {% endfor %}
            THEN concat_ws(
                ',',
                if(false{% for name, reading in unreadable %} OR {{ reading.unreadable }}{% endfor %}, 'T001', NULL)
            {% for code, rule in contract.rules.items() %}
                , if({{ rule.reject_when }}, '{{ code }}', NULL)
            {% endfor %}
            )
        END AS broken_rules
    FROM timed
)
SELECT
    {{ batch_id }}::BIGINT AS batch_id,
    raw_id,
{% for name in readings %}
    {{ name | id }},
{% endfor %}
    broken_rules,
    CASE WHEN broken_rules IS NOT NULL THEN CAST(json_object(
        'source_line_number', source_line_number,
        'malformed_line', malformed_line,
        'rejection_reason', CASE
            WHEN malformed_line IS NOT NULL THEN 'T002: line ' || source_line_number
                || ' does not have the fields that the header names'
            ELSE concat_ws(
                '; ', NULL
            {% for name, reading in unreadable %}
                , if({{ reading.unreadable }}, 'T001: {{ name }} is not a valid {{ contract.columns[name].type }}', NULL)
            {% endfor %}
            {% for code, rule in contract.rules.items() %}
                , if({{ rule.reject_when }}, {{ (code ~ ": " ~ rule.reason) | literal }}, NULL)
            {% endfor %}
            )
        END
    {% for name in readings %}
        , '{{ name }}', CAST({{ ("raw " ~ name) | id }} AS VARCHAR)
    {% endfor %}
    ) AS VARCHAR) END AS rejection,
{% if coded %}
    CASE WHEN {{ coded | map(attribute="1.unknown_word") | join(" OR ") }} THEN concat_ws(
        ','
    {% for name, reading in coded %}
        , if({{ reading.unknown_word }}, '{{ name }}', NULL)
    {% endfor %}
    ) END AS unknown_words,
{% endif %}
FROM judged
