{# How many rows have a value that can only have a decimal comma, and how many one that can only
   have a point. Also a value that the one mark would multiply by 1,000, and one that the other would. #}
SELECT
    count(DISTINCT raw_id) FILTER (NOT grouped AND regexp_full_match(number, '[+-]?[\d. ]*,\d+([eE].*)?')),
    count(DISTINCT raw_id) FILTER (NOT grouped AND regexp_full_match(number, '[+-]?[\d, ]*\.\d+([eE].*)?')),
    min(number) FILTER (grouped AND contains(number, ',')),
    min(number) FILTER (grouped AND contains(number, '.'))
FROM (
    SELECT raw_id, bare_number(value) AS number,
        regexp_full_match(number, '[+-]?[1-9]\d{0,2}[.,]\d{3}') AS grouped
    FROM ({% for column in columns %}{{ " UNION ALL " if not loop.first }}SELECT raw_id, {{ column }} AS value FROM {{ relation }}{% endfor %})
    WHERE contains(value, ',') OR contains(value, '.')
)
