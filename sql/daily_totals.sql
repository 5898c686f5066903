{% import "measures.sql" as measures %}
{# Totals of `rows` by day and pickup zone, in SQL that both warehouses run. `rows` ends in a WHERE. #}
{% set day = "CAST(%s AS DATE)" | format(quoted(contract.roles.pickup)) %}
{% set zone = measures.zone(contract, "pickup_zone_id", quoted) %}
SELECT
    {{ day }} AS pickup_date,
    CAST({{ zone }} AS INT) AS pickup_location_id,
    COUNT(*) AS trips,
    CAST(SUM({{ measures.sound(contract, "revenue", quoted) }}) AS DECIMAL(18, 2)) AS revenue,
    CAST(SUM({{ measures.sound(contract, "distance", quoted) }}) AS DECIMAL(18, 3)) AS distance,
    CAST(SUM({{ measures.sound(contract, "tips", quoted) }}) AS DECIMAL(18, 2)) AS tips
FROM {{ rows }} AND NOT {{ measures.is_spoiled(contract, "date") }}
GROUP BY {{ day }}{{ ", " ~ zone if "pickup_zone_id" in contract.zone_sources }}
