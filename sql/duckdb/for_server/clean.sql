{% import "duckdb/views/parts.sql" as parts %}
{# A batch's valid rows, finished: the server has nothing to add to any of them. #}
SELECT * REPLACE (
{% for name, column in contract.columns.items() if column.kind == "time" %}
    {{ name | id }}::TIMESTAMP_MS AS {{ name | id }},
{% endfor %}
) FROM (
    SELECT
        batch_id, source_raw_id AS raw_id, source_month,
        duplicate_of IS NOT NULL AS is_duplicate, duplicate_of,
{% if contract.reversals %}
        is_reversed,
{% endif %}
        {{ parts.trip_columns(contract, contract.columns) }},
        {{ parts.zones_and_flags(contract) }}
    FROM {{ trips }}
)
