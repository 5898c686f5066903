{% import "measures.sql" as measures %}
{# Every fleet's trips under one set of columns. A measure that a flag spoils is NULL. #}
{% macro own(contract, name, type) %}
CAST({{ quoted(name) if name in contract.columns else "NULL" }} AS {{ type }})
{%- endmacro %}
{# A code that the dictionary lacks shows as itself. #}
{% macro named(contract, column, names) %}
{% if column in contract.columns %}
CAST(CASE {{ quoted(column) }}
{%- for code, name in names.items() %} WHEN {{ (code | string if contract.columns[column].kind == "text" else code) | literal }} THEN {{ name | literal }}{% endfor %}
 ELSE CAST({{ quoted(column) }} AS NVARCHAR(255)) END AS NVARCHAR(255))
{%- else %}
CAST(NULL AS NVARCHAR(255))
{%- endif %}
{% endmacro %}
SELECT
    fleet, operator, source_month, trip_id, pickup_datetime, dropoff_datetime, trip_duration_minutes,
    pickup_zone_id, pickup.borough AS pickup_borough, pickup.zone AS pickup_zone,
    dropoff_zone_id, dropoff.borough AS dropoff_borough, dropoff.zone AS dropoff_zone,
    passenger_count, distance, fare, tips, revenue, congestion_surcharge, cbd_congestion_fee, airport_fee,
    vendor, payment_type, rate_code, quality_flags
FROM (
{% for contract, core in cores %}
{% set roles = contract.roles %}
    {{ "UNION ALL" if not loop.first }}
    SELECT
        CAST({{ contract.fleet | literal }} AS VARCHAR(20)) AS fleet,
        {{ named(contract, roles.license, codes.hvfhs_license_num) if roles.license else "CAST(N%s AS NVARCHAR(255))" | format(contract.title | literal) }} AS operator,
        source_month,
        trip_id,
        {{ measures.if_sound(contract, "date", quoted(roles.pickup)) }} AS pickup_datetime,
        {{ measures.if_sound(contract, "date", "CASE WHEN YEAR({0}) >= 2000 THEN {0} END".format(quoted(roles.dropoff))) }} AS dropoff_datetime,
        {{ measures.if_sound(contract, "duration", "trip_duration_minutes") }} AS trip_duration_minutes,
        {{ measures.zone(contract, "pickup_zone_id", quoted) }} AS pickup_zone_id,
        {{ measures.zone(contract, "dropoff_zone_id", quoted) }} AS dropoff_zone_id,
        {{ own(contract, "passenger_count", "INT") }} AS passenger_count,
        CAST({{ measures.sound(contract, "distance", quoted) }} AS DECIMAL(18, 3)) AS distance,
        {{ measures.if_sound(contract, "revenue", own(contract, roles.fare, "DECIMAL(18, 2)")) }} AS fare,
        CAST({{ measures.sound(contract, "tips", quoted) }} AS DECIMAL(18, 2)) AS tips,
        CAST({{ measures.sound(contract, "revenue", quoted) }} AS DECIMAL(18, 2)) AS revenue,
{% for fee in ("congestion_surcharge", "cbd_congestion_fee", "airport_fee") %}
        {{ measures.if_sound(contract, "revenue", own(contract, fee, "DECIMAL(18, 2)")) }} AS {{ fee }},
{% endfor %}
        {{ named(contract, "vendor_id", codes.vendor_id) }} AS vendor,
        {{ named(contract, "payment_type", codes.payment_type) }} AS payment_type,
        {{ named(contract, "rate_code", codes.rate_code) }} AS rate_code,
        quality_flags
    FROM {{ core }} AS core
{% if contract.reversals %}
    WHERE is_reversed = 0
{% endif %}
{% endfor %}
) AS trips
LEFT JOIN {{ zones }} AS pickup ON pickup.location_id = trips.pickup_zone_id
LEFT JOIN {{ zones }} AS dropoff ON dropoff.location_id = trips.dropoff_zone_id
