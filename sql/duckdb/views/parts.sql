{# Pieces that the views share. #}

{# The catalog's entries at the moment the query began. Not a CTE: in a view, a materialized one
   makes DuckDB compute every column, row_hash included, whatever the query asks for. #}
{% macro batches(catalog) %}
(
    SELECT *
{% set columns = {
    "batch_id": "BIGINT", "revision": "BIGINT", "layer": "VARCHAR", "source_month": "VARCHAR",
    "loaded_at": "TIMESTAMP", "bronze_hash": "VARCHAR", "since": "DOUBLE", "until": "DOUBLE"} %}
{% if catalog.exists() %}
    FROM read_json({{ catalog | file }}, format = 'newline_delimited', hive_partitioning = false,
        columns = {{ columns }})
{% else %}
    FROM ({% with files = "" %}{% include "duckdb/scan.sql" %}{% endwith %})
{% endif %}
    WHERE since <= epoch_us(now()) / 1e6 AND (until IS NULL OR until > epoch_us(now()) / 1e6)
) AS batches
{% endmacro %}

{# For a join. An EXISTS would be planned as such a CTE. The subtraction keeps the revision out of
   the hash key, which is quicker. #}
{% macro marks(files) %}
(SELECT batch_id * {{ TRIP_ID_STRIDE }} + raw_id AS marked_id, revision AS marked_in FROM {{ files }})
    ON marked_id = batch_id * {{ TRIP_ID_STRIDE }} + raw_id AND marked_in - revision = 0
{% endmacro %}

{% macro reversals(contract, reversed) %}
{% if contract.reversals %}
{# DISTINCT lets DuckDB drop this join from queries that do not ask for is_reversed. #}
LEFT JOIN (SELECT DISTINCT batch_id * {{ TRIP_ID_STRIDE }} + raw_id AS reversed_id FROM {{ reversed }})
    ON reversed_id = batch_id * {{ TRIP_ID_STRIDE }} + raw_id
{% endif %}
{% endmacro %}

{% macro key_text(contract, names) %}
concat(
{% for name in names %}
    {{ "'|', " if not loop.first }}
    {%- if contract.columns[name].kind == "time" %}strftime({{ name | id }}, '%Y-%m-%d %H:%M:%S.%g'){% else %}{{ name | id }}{% endif %}
    {{- "," if not loop.last }}
{% endfor %}
)
{% endmacro %}

{% macro trip_columns(contract) %}
{% set extra = contract.primary_key_when_present %}
{% for name in contract.columns %}
    {{ name | id }},
{% endfor %}
    {# Whole hundredths of a minute, half away from zero, in exact arithmetic. #}
    {% set ms = "(epoch_ms(%s) - epoch_ms(%s))" | format(contract.roles.dropoff | id, contract.roles.pickup | id) %}
    CAST(CAST(({{ ms }} + sign({{ ms }})::BIGINT * 300) // 600 AS DECIMAL(14, 0)) * 0.01 AS DECIMAL(14, 2))
        AS trip_duration_minutes,
{% if not contract.primary_key %}
    NULL::BLOB AS row_hash
{% else %}
    unhex(sha256({{ key_text(contract, contract.primary_key) }}
    {% if extra %}
        || if({{ extra | map("id") | join(" IS NULL AND ") }} IS NULL, '', '|' || {{ key_text(contract, extra) }})
    {% endif %}
    )) AS row_hash
{% endif %}
{% if contract.reversals %}
    , reversed_id IS NOT NULL AS is_reversed
{% endif %}
{% endmacro %}
