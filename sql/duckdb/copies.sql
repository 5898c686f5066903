{# Finds the rows whose trip a better side also has, copy for copy. The lower side is the better.
   Rows are alike when they agree on `compared`; the minute makes a clash of hashes negligible. #}
WITH live AS (
    SELECT trip_id, side, rank, is_rejected, {{ minute }} AS minute,
        hash(is_negative, {{ compared | join(", ") }}) AS likeness,
        hash({{ exact | map("id") | join(", ") }}) AS exactly
    FROM ({{ rows }})
), alike AS (
    SELECT minute, likeness, count(*) AS rows,
        arg_max(trip_id, side) AS trip_id, arg_min(trip_id, side) AS duplicate_of
    FROM live
    GROUP BY ALL
    HAVING min(side) < max(side)
), crowded AS (
    {# Where a side has several, those with an exact twin are matched first. #}
    SELECT *, row_number() OVER (
        PARTITION BY minute, likeness, side ORDER BY has_twin DESC, is_rejected, rank, trip_id
    ) AS copy_number
    FROM (
        SELECT *, count(DISTINCT side) OVER (PARTITION BY minute, exactly) > 1 AS has_twin
        FROM live SEMI JOIN (FROM alike WHERE rows > 2) USING (minute, likeness)
    )
), matched AS (
    {# Nearly all are plain pairs, which need no sorting. #}
    SELECT trip_id, duplicate_of, minute FROM alike WHERE rows = 2
    UNION ALL
    SELECT trip_id,
        arg_min(trip_id, side) OVER (PARTITION BY minute, likeness, copy_number) AS duplicate_of, minute
    FROM crowded
    QUALIFY trip_id <> duplicate_of
)
SELECT trip_id, duplicate_of
FROM matched
{% if least_share %}
{# Without a key, different trips can look alike. So a day counts only if nearly all of one side's
   rows match (all day, or in the hours that both cover, if those are enough to go by), or if far
   more match than chance would give, judging by how often rows of one side look alike. #}
WHERE minute // 1440 IN (
    WITH covered AS (
        SELECT day, max(first) AS first, min(last) AS last
        FROM (SELECT minute // 1440 AS day, side, min(minute) AS first, max(minute) AS last FROM live GROUP BY ALL)
        GROUP BY ALL
    ), sides AS (
        SELECT day, side, last - first AS minutes, count(*) AS rows,
            count(*) FILTER (minute BETWEEN first AND last) AS covered_rows
        FROM live JOIN covered ON day = minute // 1440
        GROUP BY ALL
    )
    SELECT day
    FROM (SELECT minute // 1440 AS day, count(*) AS matches FROM matched GROUP BY ALL)
    JOIN sides USING (day)
    WHERE matches >= {{ least_share }} * if(matches >= 20 AND minutes >= 10, covered_rows, rows)
    UNION ALL
    SELECT day
    FROM (SELECT minute // 1440 AS day, count(*) AS matches FROM matched GROUP BY ALL)
    JOIN (
        SELECT day, product(rows) AS pairs_across, sum(rows * (rows - 1) / 2) AS pairs_within
        FROM sides GROUP BY ALL
    ) USING (day)
    JOIN (
        SELECT minute // 1440 AS day, sum(rows * (rows - 1) / 2) AS alike_within
        FROM (SELECT minute, count(*) AS rows FROM live GROUP BY side, minute, likeness)
        GROUP BY ALL
    ) USING (day)
    WHERE matches >= {{ times_chance }} * (alike_within + 1) * pairs_across / greatest(pairs_within, 1)
        AND matches >= {{ times_chance }}
)
{% endif %}
