{% import "duckdb/views/parts.sql" as parts %}
SELECT text.*, source_month
FROM {{ text }} AS text
JOIN {{ parts.batches(catalog) }} USING (batch_id)
{% for layout in layouts %}
UNION ALL
SELECT
    batch_id, position, position, NULL,
    {% for name in contract.columns %}
    {{ name | id if name in layout.columns else "NULL" }},
    {% endfor %}
    source_month
FROM (
    SELECT
        sha256 AS bronze_hash,
        file_row_number + 1 AS position,
    {% for name, expression in layout.columns.items() %}
        CAST({{ expression }} AS VARCHAR) AS {{ name | id }},
    {% endfor %}
    FROM read_parquet({{ layout.files }}, hive_partitioning = true, hive_types_autocast = false)
)
JOIN {{ parts.batches(catalog) }} USING (bronze_hash)
{% endfor %}
