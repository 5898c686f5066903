{# Raw values as `"raw NAME"`, beside typed ones as `NAME`. A column that the file lacks is NULL. #}
SELECT
    *,
{% for name, column in columns.items() %}
    {% if name not in readings %}
    NULL::{{ column.duckdb_type }} AS {{ name | id }},
    {% elif in_utc and column.kind == "time" and spelling.zones %}
        {# A column of times has one label, and in a column of text each value has its own. #}
        {% set label = "zone_label(%s)" | format(("raw " ~ name) | id)
            if rows.columns[name].kind == "text" else spelling.zones | first | literal %}
    timezone('America/New_York', timezone(
        CASE {{ label }} {% for one, zone in spelling.zones.items() %}WHEN {{ one | literal }} THEN {{ zone | literal }} {% endfor %}ELSE 'UTC' END,
        {{ readings[name].value }} - offset_of({{ label }})
    )) AS {{ name | id }},
    {% elif in_utc and column.kind == "time" %}
    timezone('America/New_York', timezone('UTC', {{ readings[name].value }})) AS {{ name | id }},
    {% else %}
    {{ readings[name].value }} AS {{ name | id }},
    {% endif %}
{% endfor %}
FROM (
    SELECT
        *,
    {% for name, reading in readings.items() if reading.first_try %}
        {{ reading.first_try }} AS {{ ("first " ~ name) | id }},
    {% endfor %}
    FROM (
        SELECT
            raw_id, source_line_number, malformed_line, {{ '"whole row",' if with_whole_row }}
        {% for name in readings %}
            {{ name | id }} AS {{ ("raw " ~ name) | id }},
        {% endfor %}
        FROM ({{ rows.query }}) AS "whole row"
        WHERE {{ where }}
    )
)
