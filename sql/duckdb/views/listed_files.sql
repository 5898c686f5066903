{# The rows of the stage files that are listed. DuckDB does not open the others. #}
SELECT data.* REPLACE (owners.source_month AS source_month{{ ", owners.batch_id AS batch_id" if "batch_id" in columns }})
FROM ({{ owners }}) AS owners
JOIN {% with may_match_nothing = true %}{% include "duckdb/scan.sql" %}{% endwith %} AS data ON data.filename = owners.file
