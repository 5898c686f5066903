{% import "duckdb/events/parts.sql" as parts %}
{# The names of the events' fields, the most common first. NULL stands for a malformed event. #}
SELECT field
FROM (
    SELECT unnest(if(len(fields) > 0, fields, [NULL])) AS field, events
    FROM (
        SELECT try(json_keys({{ parts.record(longest) }})) AS fields, count(*) AS events
        FROM read_parquet({{ events | file }}, hive_partitioning = false)
        GROUP BY ALL
    )
)
WHERE field IS NULL OR regexp_full_match(field, '[^\x00]{1,100}')
GROUP BY field
ORDER BY field IS NOT NULL, sum(events) DESC, field
LIMIT {{ limit }}
