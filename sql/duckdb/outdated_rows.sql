{# A batch's rows that are replaced, each with the first row that took its place. #}
SELECT trip_id, successor, true, rejection_reason IS NULL, {{ minute }}
FROM {{ rows }}
JOIN (
    SELECT trip_id, min(successor) AS successor FROM replaced
    WHERE trip_id // {{ TRIP_ID_STRIDE }} = {{ batch_id }}
    GROUP BY ALL
) USING (trip_id)
