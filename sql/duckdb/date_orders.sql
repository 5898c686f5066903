{# The evidence for each order of day and month, among dates that begin with one of the two. #}
WITH starts AS (
    SELECT left(value, 11) AS start, count(*) AS rows
    FROM ({{ values }})
    WHERE NOT (starts_with(value, '20') AND strpos(value, '-') = 5)
    GROUP BY ALL
), days AS (
    SELECT
        regexp_extract(tidy(start), '^\d\d?[-/.] ?\d\d?[-/.] ?(\d{4}|\d\d)') AS day,
        rows, month_first(day) AS month_first, day_first(day) AS day_first
    FROM starts
), evidence AS (
    SELECT
        CASE
            {# Not a WHERE, which DuckDB would apply to every row before it groups them. #}
            WHEN coalesce(month_first, day_first) IS NULL THEN NULL
            WHEN day_first IS NULL THEN 'month_first'
            WHEN month_first IS NULL THEN 'day_first'
            WHEN month_first <> day_first THEN 'either'
        END AS allows,
        {'day': min(day), 'rows': sum(rows)} AS found,
        sum(rows) FILTER (strftime(month_first, '%Y-%m') = {{ month | literal }}) AS in_month_first,
        sum(rows) FILTER (strftime(day_first, '%Y-%m') = {{ month | literal }}) AS in_day_first
    FROM days
    GROUP BY allows
)
SELECT
    any_value(found) FILTER (allows = 'month_first'),
    any_value(found) FILTER (allows = 'day_first'),
    any_value(found) FILTER (allows = 'either'),
    coalesce(sum(in_month_first), 0)::BIGINT,
    coalesce(sum(in_day_first), 0)::BIGINT
FROM evidence
