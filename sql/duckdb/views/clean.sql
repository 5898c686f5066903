{% import "duckdb/views/parts.sql" as parts %}
SELECT
    batch_id,
    raw_id,
    {{ parts.trip_columns(contract) }},
    {{ parts.is_duplicate(duplicates) }} AS is_duplicate,
    source_month
FROM {{ trips }} AS trips
JOIN {{ parts.batches(catalog) }} USING (batch_id)
WHERE layer <> 'landing' AND rejection_reason IS NULL
