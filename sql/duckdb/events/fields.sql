{% import "duckdb/events/parts.sql" as parts %}
{# The names of the events' fields, the most common first. #}
SELECT field
FROM (
    SELECT unnest(fields) AS field, copies
    FROM (
        SELECT try(json_keys({{ parts.record(longest) }})) AS fields, count(*) AS copies
        FROM events
        GROUP BY ALL
    )
)
WHERE regexp_full_match(field, '[^\x00]{1,100}')
GROUP BY field
ORDER BY sum(copies) DESC, field
LIMIT {{ limit }}
