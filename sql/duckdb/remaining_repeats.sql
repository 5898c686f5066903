{# Where a repeated row is outdated, its first repeat that is not takes over. The others remain. #}
SELECT trip_id, original, false, true, minute
FROM (
    SELECT trip_id, {{ minute }} AS minute, if(
        duplicate_of IN (SELECT trip_id FROM left_out),
        min(trip_id) OVER (PARTITION BY duplicate_of),
        duplicate_of
    ) AS original
    FROM {{ repeats }} ANTI JOIN left_out USING (trip_id)
)
WHERE trip_id <> original
