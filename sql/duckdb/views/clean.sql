{% import "duckdb/views/parts.sql" as parts %}
WITH {{ parts.batches(catalog) }}
SELECT
    batch_id,
    raw_id,
    {{ parts.trip_columns(contract) }},
    batch_id * {{ TRIP_ID_STRIDE }} + raw_id IN {{ parts.marked(duplicates) }} AS is_duplicate,
    source_month
FROM {{ trips }}
JOIN batches USING (batch_id)
WHERE layer <> 'landing' AND broken_rules IS NULL
