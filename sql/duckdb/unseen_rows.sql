{# The rows of a new extract, less one copy for each that earlier extracts have. Given a boundary
   `value`, only the rows with that watermark are compared. #}
{% set is_compared = "true" if value is none else (column | id) ~ " = " ~ (value | literal) %}
{% set same = names | map("id") | join(", ") %}
{% set rows = "read_parquet(%s, hive_partitioning = false)" | format(new | file) %}
WITH known AS (
    SELECT {{ same }}, count(*) AS "copies known"
    FROM read_parquet([{{ holders | map("file") | join(", ") }}], hive_partitioning = false, union_by_name = true)
    WHERE {{ is_compared }}
    GROUP BY ALL
), boundary AS (
    SELECT *, row_number() OVER (PARTITION BY {{ same }}) AS "copy number"
    FROM {{ rows }}
    WHERE {{ is_compared }}
)
SELECT boundary.* EXCLUDE ("copy number")
FROM boundary
ANTI JOIN known ON "copy number" <= "copies known"
{% for name in names %}
    AND boundary.{{ name | id }} IS NOT DISTINCT FROM known.{{ name | id }}
{% endfor %}
UNION ALL
SELECT * FROM {{ rows }} WHERE NOT ({{ is_compared }})
