{% set of_its_file = " + file_index::BIGINT * %d" % TRIP_ID_STRIDE if rows.further_paths else "" %}
SELECT
{% if rows.is_rewritten %}
    raw_id{{ of_its_file }} AS raw_id, source_line_number, malformed_line,
{% else %}
    file_row_number + 1{{ of_its_file }} AS raw_id,
    file_row_number + 1 AS source_line_number,
    {{ rows.malformed }}::VARCHAR AS malformed_line,
{% endif %}
{% for name, column in rows.columns.items() %}
    {{ column.expression }} AS {{ name | id }},
{% endfor %}
FROM read_parquet([{{ ([rows.path] + rows.further_paths | list) | map("file") | join(", ") }}], hive_partitioning = false)
