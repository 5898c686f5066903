{% import "duckdb/views/parts.sql" as parts %}
SELECT
    batch_id,
    source_raw_id AS raw_id,
    {{ parts.trip_columns(contract, contract.columns) }},
{% if contract.reversals %}
    coalesce(marks.is_reversed, trips.is_reversed) AS is_reversed,
{% endif %}
    coalesce(marks.is_duplicate, trips.duplicate_of IS NOT NULL) AS is_duplicate,
    source_month,
    if(marks.is_duplicate IS NULL, trips.duplicate_of, marks.duplicate_of) AS duplicate_of,
    {{ parts.zones_and_flags(contract) }}
FROM {{ views.staged("clean", "repeats") }} AS trips
LEFT JOIN {{ views.staged("marks") }} AS marks USING (trip_id, source_month)
