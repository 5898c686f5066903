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
{# Without a key, different trips can look alike: only a day that agrees nearly throughout counts. #}
WHERE minute // 1440 IN (
    SELECT day
    FROM (SELECT minute // 1440 AS day, count(*) AS matches FROM matched GROUP BY ALL)
    JOIN (SELECT minute // 1440 AS day, side, count(*) AS rows FROM live GROUP BY ALL) USING (day)
    WHERE matches >= {{ least_share }} * rows
)
{% endif %}
