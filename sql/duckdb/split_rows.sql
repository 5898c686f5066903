{# Sorts a stretch of a file's rows into a folder a month. #}
{% set in_stretch = "raw_id BETWEEN %d AND %d" | format(first, last) %}
COPY (
    SELECT raw.*, coalesce(placed.month, {{ months[0] | literal }}) AS "part"
    FROM (FROM ({{ rows.query }}) WHERE {{ in_stretch }}) AS raw
    LEFT JOIN (
        SELECT raw_id, strftime({{ pickup | id }}, '%Y-%m') AS month
        FROM ({{ pickups }})
        WHERE {{ in_stretch }} AND month IN ({{ months | map("literal") | join(", ") }})
    ) AS placed USING (raw_id)
) TO {{ target.as_posix() | literal }} (FORMAT parquet, PARTITION_BY "part", APPEND, WRITE_BLOOM_FILTER false)
