SELECT
    batch_id, raw_id, source_line_number, malformed_line,
{% for name in contract.columns %}
    {{ name | id }},
{% endfor %}
    source_month
FROM {{ views.staged("raw") }}
{% for layout, columns in views.layouts.items() %}
{% set bronze = views.in_bronze(layout) %}
UNION ALL
SELECT
    batch_id, position, position, NULL,
    {% for name in contract.columns %}
    {{ name | id if name in columns else "NULL" }},
    {% endfor %}
    source_month
FROM ({{ bronze.owners }}) AS owners
JOIN (
    SELECT
        "path in Bronze",
        file_row_number + 1 AS position,
    {% for name, expression in columns.items() %}
        CAST({{ expression }} AS VARCHAR) AS {{ name | id }},
    {% endfor %}
    FROM read_parquet([{{ bronze.files | join(", ") }}], hive_partitioning = false, filename = 'path in Bronze')
) ON "path in Bronze" = owners.file
{% endfor %}
