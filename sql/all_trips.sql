{% import "measures.sql" as measures %}
{# Every fleet's trips under one set of columns. A measure that a flag spoils is NULL. #}
{% macro part_of_revenue(contract, name) %}
CAST({{ measures.if_sound(contract, "revenue", quoted(name)) if name in contract.columns else "NULL" }} AS DECIMAL(18, 2))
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
{% macro between(unit, first, last) %}
{{ "DATEDIFF_BIG(%s" | format(unit) if is_t_sql else "DATEDIFF('%s'" | format(unit) }}, {{ first }}, {{ last }})
{%- endmacro %}
{# A pickup before its request was booked ahead, and has no wait. The clocks change at 2:00 on March's
   second Sunday and November's first, which a wait across that time allows for. #}
{% macro wait_minutes(request, pickup) %}
{% set is_sunday = between("day", "CAST('1900-01-07' AS DATE)", pickup) ~ " % 7 = 0" %}
{% set asked, began = between("minute", "CAST(%s AS DATE)" | format(pickup), request), between("minute", "CAST(%s AS DATE)" | format(pickup), pickup) %}
{% set seconds %}
({{ between("second", request, pickup) }} + CASE
    WHEN MONTH({{ pickup }}) = 3 AND DAY({{ pickup }}) BETWEEN 8 AND 14 AND {{ is_sunday }} AND {{ asked }} < 120 AND {{ began }} >= 180 THEN -3600
    WHEN MONTH({{ pickup }}) = 11 AND DAY({{ pickup }}) <= 7 AND {{ is_sunday }}
        AND (({{ asked }} < 60 AND {{ began }} >= 120) OR ({{ began }} >= 60 AND {{ asked }} < 120 AND {{ pickup }} < {{ request }})) THEN 3600
    ELSE 0 END)
{%- endset %}
CASE WHEN {{ seconds }} >= 0 THEN CAST(CAST(FLOOR(({{ seconds }} * 5 + 1) / 3) AS BIGINT) * 0.01 AS DECIMAL(14, 2)) END
{%- endmacro %}
{# FHV files have had their flag since 2017-07, and leave it empty for a ride that was not shared. #}
{% macro is_shared(contract) %}
{% if "shared_match_flag" in contract.columns %}
CASE shared_match_flag WHEN 'Y' THEN 1 WHEN 'N' THEN 0 END
{%- elif "sr_flag" in contract.columns %}
CASE WHEN sr_flag > 0 THEN 1 WHEN source_month >= '2017-07' THEN 0 END
{%- else %}
NULL
{%- endif %}
{% endmacro %}
{% macro airport(zone) %}
CASE {{ zone }}{% for id, name in airports.items() %} WHEN {{ id }} THEN {{ name | literal }}{% endfor %} END
{%- endmacro %}
SELECT
    fleet, operator, source_month, trip_id, pickup_datetime, dropoff_datetime, trip_duration_minutes,
    pickup_zone_id, pickup.borough AS pickup_borough, pickup.zone AS pickup_zone,
    dropoff_zone_id, dropoff.borough AS dropoff_borough, dropoff.zone AS dropoff_zone,
    passenger_count, distance, fare, tips, revenue, congestion_surcharge, cbd_congestion_fee, airport_fee,
    vendor, payment_type, rate_code, quality_flags, tolls, driver_pay, wait_minutes, is_shared,
    CAST(COALESCE({{ airport("pickup_zone_id") }}, {{ airport("dropoff_zone_id") }}) AS NVARCHAR(255)) AS airport
FROM (
{% for contract, core in cores %}
{% set roles = contract.roles %}
    {{ "UNION ALL" if not loop.first }}
    SELECT
        CAST({{ contract.fleet | literal }} AS VARCHAR(20)) AS fleet,
{% set by_base = measures.company_by_base(contract, codes.dispatching_base_num, quoted) %}
{% if roles.license %}
        {{ named(contract, roles.license, codes.hvfhs_license_num) }} AS operator,
{% elif by_base %}
        CAST(COALESCE({{ by_base }}, N{{ contract.title | literal }}) AS NVARCHAR(255)) AS operator,
{% else %}
        CAST(N{{ contract.title | literal }} AS NVARCHAR(255)) AS operator,
{% endif %}
        source_month,
        trip_id,
        {{ measures.if_sound(contract, "date", quoted(roles.pickup)) }} AS pickup_datetime,
        {{ measures.if_sound(contract, "date", "CASE WHEN YEAR({0}) >= 2000 THEN {0} END".format(quoted(roles.dropoff))) }} AS dropoff_datetime,
        {{ measures.if_sound(contract, "duration", "trip_duration_minutes") }} AS trip_duration_minutes,
        {{ measures.zone(contract, "pickup_zone_id", quoted) }} AS pickup_zone_id,
        {{ measures.zone(contract, "dropoff_zone_id", quoted) }} AS dropoff_zone_id,
        CAST({{ "passenger_count" if "passenger_count" in contract.columns else "NULL" }} AS INT) AS passenger_count,
        CAST({{ measures.sound(contract, "distance", quoted) }} AS DECIMAL(18, 3)) AS distance,
        {{ part_of_revenue(contract, roles.fare) }} AS fare,
        CAST({{ measures.sound(contract, "tips", quoted) }} AS DECIMAL(18, 2)) AS tips,
        CAST({{ measures.sound(contract, "revenue", quoted) }} AS DECIMAL(18, 2)) AS revenue,
{% for fee in ("congestion_surcharge", "cbd_congestion_fee", "airport_fee") %}
        {{ part_of_revenue(contract, fee) }} AS {{ fee }},
{% endfor %}
        {{ named(contract, "vendor_id", codes.vendor_id) }} AS vendor,
        {{ named(contract, "payment_type", codes.payment_type) }} AS payment_type,
        {{ named(contract, "rate_code", codes.rate_code) }} AS rate_code,
        quality_flags,
        {{ part_of_revenue(contract, "tolls" if "tolls" in contract.columns else "tolls_amount") }} AS tolls,
        {{ part_of_revenue(contract, "driver_pay") }} AS driver_pay,
{% if "request_datetime" in contract.columns %}
        {{ measures.if_sound(contract, "date", wait_minutes("request_datetime", quoted(roles.pickup))) }} AS wait_minutes,
{% else %}
        CAST(NULL AS DECIMAL(14, 2)) AS wait_minutes,
{% endif %}
        CAST({{ is_shared(contract) }} AS {{ "BIT" if is_t_sql else "BOOLEAN" }}) AS is_shared
    FROM {{ core }} AS core
{% if contract.reversals %}
    WHERE is_reversed = 0
{% endif %}
{% endfor %}
) AS trips
LEFT JOIN {{ zones }} AS pickup ON pickup.location_id = trips.pickup_zone_id
LEFT JOIN {{ zones }} AS dropoff ON dropoff.location_id = trips.dropoff_zone_id
