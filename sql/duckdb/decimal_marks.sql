{# The values that can only have a decimal comma, with their rows, and a value such as 1,250 that
   could have either. Then the same for a point. #}
SELECT
{% for mark, pattern in ((",", "[+-]?[\\d. ]*,\\d+([eE].*)?"), (".", "[+-]?[\\d, ]*\\.\\d+([eE].*)?")) %}
    count(*) FILTER (NOT grouped AND regexp_full_match(number, '{{ pattern }}')),
    count(DISTINCT raw_id) FILTER (NOT grouped AND regexp_full_match(number, '{{ pattern }}')),
    min(number) FILTER (grouped AND contains(number, '{{ mark }}')),
{% endfor %}
FROM (
    SELECT raw_id, bare_number(value) AS number,
        regexp_full_match(number, '[+-]?[1-9]\d{0,2}[.,]\d{3}') AS grouped
    FROM ({% for column in columns %}{{ " UNION ALL " if not loop.first }}SELECT raw_id, {{ column }} AS value FROM {{ relation }}{% endfor %})
    WHERE contains(value, ',') OR contains(value, '.')
)
