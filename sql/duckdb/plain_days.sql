{# The rows of each day that is written as a spreadsheet keeps it: YYYY-MM-DD, or a day count. #}
SELECT day, rows
FROM (
    SELECT
        CAST(CASE
            WHEN strpos({{ column }}, '-') = 5 THEN try_cast(left({{ column }}, 10) AS TIMESTAMP)
            ELSE counted_time(try_cast(replace({{ column }}, ',', '.') AS DOUBLE))
        END AS DATE) AS day,
        count(*) AS rows
    FROM {{ relation }}
    GROUP BY ALL
)
WHERE year(day) BETWEEN 1000 AND 9999
ORDER BY day
