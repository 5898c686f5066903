{# A Delta table's files. The month comes from the path, so that a filter on it opens no other file. #}
(
    SELECT * REPLACE (parse_path("path of file")[-2][-7:] AS source_month)
    FROM {% with path_column = "path of file" %}{% include "duckdb/scan.sql" %}{% endwith %}

)
