{% import "duckdb/views/parts.sql" as parts %}
SELECT
    trip_id,
    batch_id,
    source_raw_id,
    source_month,
    {{ parts.trip_columns(contract, contract.core_columns) }},
    {{ "is_reversed" if contract.reversals else "false AS is_reversed" }},
    loaded_at,
    {{ parts.zones_and_flags(contract) }}
FROM {{ views.delta("core") }}
