{# How many values can only have a decimal comma, how many only a point, and one that is unclear. #}
SELECT
    count(*) FILTER (NOT grouped AND regexp_full_match(number, '[+-]?[\d. ]*,\d+([eE].*)?')),
    count(*) FILTER (NOT grouped AND regexp_full_match(number, '[+-]?[\d, ]*\.\d+([eE].*)?')),
    min(number) FILTER (grouped AND contains(number, ','))
FROM (
    SELECT bare_number(value) AS number,
        regexp_full_match(number, '[+-]?[1-9]\d{0,2}[.,]\d{3}') AS grouped
    FROM ({{ values }})
    WHERE contains(value, ',') OR contains(value, '.')
)
