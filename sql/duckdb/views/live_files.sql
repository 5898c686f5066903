{# The rows of the files that count. DuckDB does not open the others. #}
{% if log %}
{# The log comes first: patterns are expanded in order, and a file is there before its commit is. #}
(
    SELECT data.* FROM (
        SELECT file FROM glob({{ files[-1] }}) WHERE parse_filename(file) IN (
            SELECT parse_filename(coalesce("add".path, "remove".path))
            FROM read_json([{{ log | join(", ") }}], format = 'newline_delimited', allow_empty = true,
                hive_partitioning = false, columns = {'add': 'STRUCT(path VARCHAR)', 'remove': 'STRUCT(path VARCHAR)'})
            GROUP BY ALL
            HAVING count("remove") = 0
        )
    ) AS live
    JOIN {% include "duckdb/views/delta_files.sql" %} AS data ON data."path of file" = live.file
)
{% else %}
(
    SELECT data.*{{ ", owners.batch_id, owners.source_month" if with_owner }}
    FROM ({{ owners }}) AS owners
    JOIN {% include "duckdb/scan.sql" %} AS data ON data.filename = owners.file
)
{% endif %}
