{% import "duckdb/views/parts.sql" as parts %}
WITH {{ parts.batches(catalog) }}
SELECT
    batch_id * {{ TRIP_ID_STRIDE }} + raw_id AS trip_id,
    batch_id,
    raw_id AS source_raw_id,
    source_month,
    {{ parts.trip_columns(contract) }},
    loaded_at
FROM {{ trips }} AS trips
JOIN batches USING (batch_id)
ANTI JOIN {{ parts.marked(duplicates) }} AS duplicates
    ON duplicates.trip_id = trips.batch_id * {{ TRIP_ID_STRIDE }} + trips.raw_id
WHERE layer = 'core' AND broken_rules IS NULL
