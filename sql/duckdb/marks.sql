{# The compared batches' duplicates, and their other rows whose reversal mark is not the one that
   staging gave. `with_negatives` and `with_outdated` are the clean rows of such batches. #}
WITH duplicated AS (
    FROM duplicates WHERE trip_id // {{ TRIP_ID_STRIDE }} IN {{ batch_ids }}
), was_reversed AS (
    SELECT trip_id FROM {{ with_negatives }} SEMI JOIN contested ON minute = {{ minute }} WHERE is_reversed
), is_reversed AS (
    SELECT trip_id FROM reversals
)
SELECT trip_id, true AS is_duplicate, duplicate_of, false AS is_reversed
FROM duplicated ANTI JOIN {{ rejected }} USING (trip_id)
UNION ALL
SELECT trip_id, false, NULL, trip_id IN (FROM is_reversed)
FROM (
    FROM is_reversed ANTI JOIN was_reversed USING (trip_id)
    {# A repeat that stands in for an outdated row. #}
    UNION SELECT trip_id FROM {{ with_outdated }} AS clean ANTI JOIN duplicated USING (trip_id)
    WHERE clean.duplicate_of IS NOT NULL
)
UNION ALL
SELECT trip_id, false, NULL, false
FROM was_reversed ANTI JOIN is_reversed USING (trip_id) ANTI JOIN duplicated USING (trip_id)
