{# `trips` are those of mart.AllTrips. Whatever is no listed part of the revenue is `other_charges`. #}
{% set parts = ("fare", "tips", "tolls", "congestion_surcharge", "cbd_congestion_fee", "airport_fee") %}
SELECT
    fleet, operator, source_month, pickup_zone_id, pickup_borough, pickup_zone,
    CAST(SUM(CAST(1 AS BIGINT)) AS BIGINT) AS trips,
    CAST(SUM(distance) AS DECIMAL(18, 3)) AS distance,
    CAST(SUM(revenue) AS DECIMAL(18, 2)) AS revenue,
{% for part in parts %}
    CAST(SUM({{ part }}) AS DECIMAL(18, 2)) AS {{ part }},
{% endfor %}
    CAST(SUM(revenue){% for part in parts %} - COALESCE(SUM({{ part }}), 0){% endfor %} AS DECIMAL(18, 2)) AS other_charges,
    CAST(SUM(driver_pay) AS DECIMAL(18, 2)) AS driver_pay
FROM {{ trips }} AS trips
GROUP BY fleet, operator, source_month, pickup_zone_id, pickup_borough, pickup_zone
