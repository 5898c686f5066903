{# One pass that sorts a file's text rows into a folder a month. #}
COPY (
    SELECT raw.*, coalesce(placed.month, {{ months[0] | literal }}) AS "part"
    FROM ({{ rows.text_query }}) AS raw
    LEFT JOIN (
        SELECT raw_id, strftime({{ pickup | id }}, '%Y-%m') AS month
        FROM {{ trips }}
        WHERE month IN ({{ months | map("literal") | join(", ") }})
    ) AS placed USING (raw_id)
) TO {{ target.as_posix() | literal }} (FORMAT parquet, PARTITION_BY "part")
