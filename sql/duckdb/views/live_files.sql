{# The rows of the files in a Delta table's last listing. DuckDB does not open the others.
   The listings come first: patterns are expanded in order, and a file is there before it is listed. #}
(
    {# The month comes from the path, so that a filter on it opens no other file. #}
    SELECT data.*{{ ' REPLACE (parse_path("path of file")[-2][-7:] AS source_month)' if has_months }} FROM (
        SELECT file FROM glob({{ files[-1] }}) WHERE parse_filename(file) IN (
            SELECT unnest(arg_max(files, filename))
            FROM read_json([{{ listings | join(", ") }}], format = 'newline_delimited', allow_empty = true,
                hive_partitioning = false, columns = {'files': 'VARCHAR[]'})
        )
    ) AS live
    JOIN {% with path_column = "path of file", may_match_nothing = true %}{% include "duckdb/scan.sql" %}{% endwith %} AS data
        ON data."path of file" = live.file
)
