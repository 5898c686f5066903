SELECT
    raw_id, line AS source_line_number, if(fields IS NULL, record, NULL) AS malformed_line,
{% for name in pointers %}
    fields[{{ loop.index }}] AS {{ name | id }},
{% endfor %}
FROM (
    SELECT *, CASE
{% if width %}
        WHEN json_array_length(record) = {{ width }}
{% else %}
        WHEN starts_with(ltrim(record), '{') AND json_valid(record)
{% endif %}
        THEN json_extract_string(record, [{{ pointers.values() | map("literal") | join(", ") }}]) END AS fields
    FROM read_parquet({{ records | file }}, hive_partitioning = false)
{% if max_rows %}
    WHERE raw_id <= {{ max_rows }}
{% endif %}
)
