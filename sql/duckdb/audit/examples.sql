{% import "duckdb/audit/parts.sql" as parts %}
{# How many trips of two files look alike in one way, one for one; and the first few pairs. #}
SELECT sum(least(mine, theirs))::BIGINT, arg_min([my_first, their_first], my_first, {{ most }})
FROM (
    SELECT count_if(file = {{ count.file }}) AS mine, count_if(file = {{ count.other }}) AS theirs,
        min(trip_id) FILTER (file = {{ count.file }}) AS my_first,
        min(trip_id) FILTER (file = {{ count.other }}) AS their_first
    FROM (SELECT trip_id, file, {{ parts.key(look) }} AS key FROM audited)
    WHERE key IS NOT NULL AND file IN ({{ count.file }}, {{ count.other }})
    GROUP BY key
    HAVING mine > 0 AND theirs > 0
)
