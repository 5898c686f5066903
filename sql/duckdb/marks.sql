{# A batch's duplicates, and its other rows whose reversal mark is not the one that staging gave. #}
WITH mine AS (
    FROM duplicates WHERE {{ of_batch }}
), was_reversed AS (
    SELECT trip_id FROM {{ clean }} SEMI JOIN contested ON minute = {{ minute }}
    WHERE is_reversed AND {{ "true" if has_negatives else "false" }}
), is_reversed AS (
    SELECT trip_id FROM reversals WHERE {{ of_batch }}
)
SELECT trip_id, true AS is_duplicate, duplicate_of, false AS is_reversed
FROM mine ANTI JOIN {{ rejected }} USING (trip_id)
UNION ALL
SELECT trip_id, false, NULL, trip_id IN (FROM is_reversed)
FROM (
    FROM is_reversed ANTI JOIN was_reversed USING (trip_id)
{% if with_repeats %}
    {# A repeat that stands in for an outdated row. #}
    UNION SELECT trip_id FROM {{ clean }} AS clean ANTI JOIN mine USING (trip_id) WHERE clean.duplicate_of IS NOT NULL
{% endif %}
)
UNION ALL
SELECT trip_id, false, NULL, false
FROM was_reversed ANTI JOIN is_reversed USING (trip_id) ANTI JOIN mine USING (trip_id)
