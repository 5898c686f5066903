{# The rows of staying batches whose marks differ between the two versions. #}
CREATE OR REPLACE TEMP TABLE remarked AS
SELECT trip_id
FROM {{ old_marks }} AS old FULL JOIN {{ new_marks }} AS new USING (trip_id)
WHERE (old.is_duplicate, old.is_reversed) IS DISTINCT FROM (new.is_duplicate, new.is_reversed)
