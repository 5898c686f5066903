{% import "duckdb/views/parts.sql" as parts %}
SELECT
    batch_id * {{ TRIP_ID_STRIDE }} + raw_id AS trip_id,
    batch_id,
    raw_id AS source_raw_id,
    source_month,
    {{ parts.trip_columns(contract) }},
    loaded_at
FROM {{ trips }} AS trips
JOIN {{ parts.batches(catalog) }} USING (batch_id)
ANTI JOIN {{ parts.marks(duplicates) }}
{{ parts.reversals(contract, reversed) }}
WHERE layer = 'core' AND rejection_reason IS NULL
