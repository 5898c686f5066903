{# The rows that changes replace, and the changes that are no trips themselves. A row is listed
   under every batch of its file, though only one of them has it. #}
CREATE OR REPLACE TEMP TABLE replaced AS
SELECT batch_id * {{ TRIP_ID_STRIDE }} + split_part(place, ':', 2)::BIGINT AS trip_id, successor
FROM (SELECT trip_id AS successor, unnest(string_split(replaces, ' ')) AS place FROM {{ changes }})
JOIN holders ON hash = split_part(place, ':', 1)
UNION ALL
SELECT trip_id, NULL FROM {{ changes }} WHERE change <> 'update'
