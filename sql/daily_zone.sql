{# The mart, in SQL that both warehouses run: the batches' totals, added up across months' files. #}
SELECT totals.pickup_date, totals.pickup_location_id, zones.borough, zones.zone,
    totals.trips, totals.revenue, totals.distance, totals.tips
FROM (
    SELECT pickup_date, pickup_location_id, CAST(SUM(trips) AS BIGINT) AS trips,
        CAST(SUM(revenue) AS DECIMAL(18, 2)) AS revenue,
        CAST(SUM(distance) AS DECIMAL(18, 3)) AS distance,
        CAST(SUM(tips) AS DECIMAL(18, 2)) AS tips
    FROM {{ rows }}
    GROUP BY pickup_date, pickup_location_id
) AS totals
LEFT JOIN {{ zones }} AS zones ON zones.location_id = totals.pickup_location_id
