{# The unpaired rows that are known to be one trip: the matcher took them for copies, a source's update
   names the row that it replaces, or they are the same line of the same file. #}
CREATE OR REPLACE TEMP TABLE pairs AS
WITH lines AS (
    SELECT is_new, trip_id, file, trip_id % {{ TRIP_ID_STRIDE }} AS line
    FROM unpaired JOIN file_of_batch ON batch_id = trip_id // {{ TRIP_ID_STRIDE }}
), known AS (
    SELECT trip_id AS old_id, duplicate_of AS new_id FROM {{ new_marks }}
    UNION ALL SELECT duplicate_of, trip_id FROM {{ old_marks }}
    UNION ALL SELECT old.trip_id, new.trip_id
    FROM (FROM lines WHERE NOT is_new) AS old JOIN (FROM lines WHERE is_new) AS new USING (file, line)
)
SELECT min(old_id) AS old_id, new_id
FROM (
    SELECT old_id, min(new_id) AS new_id FROM known
    WHERE old_id IN (SELECT trip_id FROM unpaired WHERE NOT is_new)
        AND new_id IN (SELECT trip_id FROM unpaired WHERE is_new)
    GROUP BY old_id
)
GROUP BY new_id
