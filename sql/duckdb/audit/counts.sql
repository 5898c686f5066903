{% import "duckdb/audit/parts.sql" as parts %}
{# A sample of each file's trips is looked for among all trips of the others: on the days that both
   have, together and one by one. Chance is how often the other file's trips look like each other
   or, if that is more, how often the sample is still found after being moved. #}
WITH sizes AS (
    SELECT file, count(*) AS rows FROM audited GROUP BY ALL
), sample AS MATERIALIZED (
    SELECT *, if(hash(trip_id, 1) % 2 = 0, 1, -1) AS direction
    FROM audited JOIN sizes USING (file) WHERE hash(trip_id) % rows < {{ sampled }}
), sought AS MATERIALIZED (
    FROM (
        SELECT trip_id, file, day, unnest(range({{ looks | length }})) AS look,
            unnest([{% for look in looks %}{{ parts.key(look) }}, {% endfor %}]) AS key,
            unnest([{% for look in looks %}{{ parts.key(look, "direction * %d" % moves[look[0]]) }}, {% endfor %}]) AS moved
        FROM sample
    )
    WHERE key IS NOT NULL
), found AS MATERIALIZED (
    SELECT key, file AS other, count(*) AS rows
    FROM (SELECT file, unnest([{% for look in looks %}{{ parts.key(look) }}, {% endfor %}]) AS key FROM audited)
    WHERE key IN (SELECT key FROM sought UNION ALL SELECT moved FROM sought)
    GROUP BY ALL
), own AS MATERIALIZED (
    SELECT file, look, day, count(*) AS trips, avg((rows > 1)::INT) AS share
    FROM sought JOIN found ON found.key = sought.key AND other = file
    GROUP BY GROUPING SETS ((file, look), (file, look, day))
), matched AS MATERIALIZED (
    {# The sampled trips that the matcher did find in another file. #}
    SELECT DISTINCT sample.trip_id, owners.file AS other
    FROM sample JOIN duplicates ON duplicate_of = sample.trip_id
    JOIN (SELECT DISTINCT batch_id, file FROM batch_days) AS owners
        ON batch_id = duplicates.trip_id // {{ TRIP_ID_STRIDE }}
), hits AS MATERIALIZED (
    SELECT file, other, look, day, count_if(NOT is_moved) AS alike, count_if(is_moved) AS moved
    FROM (SELECT trip_id, file, look, day, unnest([key, moved]) AS key, unnest([false, true]) AS is_moved FROM sought)
    JOIN found USING (key)
    ANTI JOIN matched USING (trip_id, other)
    WHERE other <> file
    GROUP BY ALL
), counts AS (
    SELECT file, other, look, day, sum(trips - coalesce(explained, 0))::INT AS trips,
        sum(alike)::INT AS alike, sum(moved) AS moved
    FROM (SELECT DISTINCT file, other, look FROM hits WHERE alike > 0)
    JOIN own USING (file, look)
    SEMI JOIN (SELECT file AS other, day FROM batch_days) USING (other, day)
    LEFT JOIN hits USING (file, other, look, day)
    LEFT JOIN (
        SELECT file, other, look, day, count(*) AS explained FROM sought JOIN matched USING (trip_id) GROUP BY ALL
    ) USING (file, other, look, day)
    GROUP BY GROUPING SETS ((file, other, look), (file, other, look, day))
)
SELECT counts.file, other, counts.look, counts.trips, alike,
    greatest(moved / counts.trips, overall.share, daily.share) AS chance,
    counts.trips = rows AS is_every_trip
FROM counts
JOIN sizes USING (file)
LEFT JOIN own AS overall ON overall.file = other AND overall.look = counts.look AND overall.day IS NULL
LEFT JOIN own AS daily ON daily.file = other AND daily.look = counts.look AND daily.day = counts.day
WHERE alike > {{ room }} * counts.trips
ORDER BY alike - chance * counts.trips DESC, counts.look, counts.file
