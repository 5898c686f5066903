{# Every row of a batch that is a duplicate or is reversed, by staging's marks and then core's. #}
SELECT batch_id, source_raw_id AS raw_id,
    coalesce(marks.is_duplicate, trips.duplicate_of IS NOT NULL) AS is_duplicate,
    if(marks.is_duplicate IS NULL, trips.duplicate_of, marks.duplicate_of) AS duplicate_of,
    coalesce(marks.is_reversed, trips.is_reversed, false) AS is_reversed
FROM {{ trips }} AS trips
LEFT JOIN {{ marks }} AS marks USING (trip_id)
WHERE trips.duplicate_of IS NOT NULL OR marks.is_duplicate OR coalesce(marks.is_reversed, trips.is_reversed)
ORDER BY raw_id
