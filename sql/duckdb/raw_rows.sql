SELECT
{% if rows.is_rewritten %}
    raw_id, source_line_number, malformed_line,
{% else %}
    file_row_number + 1 AS raw_id,
    file_row_number + 1 AS source_line_number,
    {{ rows.malformed }}::VARCHAR AS malformed_line,
{% endif %}
{% for name, column in rows.columns.items() %}
    {{ column.expression }} AS {{ name | id }},
{% endfor %}
FROM read_parquet({{ rows.path | file }}, hive_partitioning = false)
