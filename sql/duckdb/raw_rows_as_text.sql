SELECT
    raw_id, source_line_number, malformed_line,
{% for name in rows.columns %}
    CAST({{ name | id }} AS VARCHAR) AS {{ name | id }},
{% endfor %}
FROM ({{ rows.query }})
