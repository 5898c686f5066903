{% import "duckdb/views/parts.sql" as parts %}
SELECT
    batch_id * {{ TRIP_ID_STRIDE }} + raw_id AS trip_id,
    batch_id,
    raw_id AS source_raw_id,
    source_month,
    {{ parts.trip_columns(contract) }},
{% if contract.reversals %}
    reversed_id IS NOT NULL AS is_reversed,
{% endif %}
    loaded_at
FROM {{ trips }} AS trips
JOIN {{ parts.batches(catalog) }} USING (batch_id)
ANTI JOIN {{ parts.marks(duplicates) }}
{% if contract.reversals %}
{# DISTINCT lets DuckDB drop this join from queries that do not ask for is_reversed. #}
LEFT JOIN (SELECT DISTINCT batch_id * {{ TRIP_ID_STRIDE }} + raw_id AS reversed_id FROM {{ reversed }})
    ON reversed_id = batch_id * {{ TRIP_ID_STRIDE }} + raw_id
{% endif %}
WHERE layer = 'core' AND rejection_reason IS NULL
