{# The rows in which both of two columns can be read, those in which they differ, and the first such line. #}
SELECT count(differ), count(*) FILTER (differ), min(source_line_number) FILTER (differ)
FROM (
    SELECT source_line_number, ({{ readings.values() | map(attribute="value") | join(") <> (") }}) AS differ
    FROM (
        SELECT
            source_line_number,
        {% for name, reading in readings.items() %}
            {{ name | id }} AS {{ ("raw " ~ name) | id }},
            {% if reading.first_try %}
            {{ reading.first_try }} AS {{ ("first " ~ name) | id }},
            {% endif %}
        {% endfor %}
        FROM ({{ rows.query }})
    )
)
