{% import "duckdb/views/parts.sql" as parts %}
SELECT
    batch_id,
    raw_id,
    {{ parts.trip_columns(contract) }},
    marked_id IS NOT NULL AS is_duplicate,
    source_month
FROM {{ trips }} AS trips
JOIN {{ parts.batches(catalog) }} USING (batch_id)
LEFT JOIN {{ parts.marks(duplicates) }}
{{ parts.reversals(contract, reversed) }}
WHERE layer <> 'landing' AND rejection_reason IS NULL
