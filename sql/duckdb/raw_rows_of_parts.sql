{# The rows of all the parts of a folder, numbered throughout. One scan for each layout. #}
{% macro by_part(values) %}
[{{ values | map("literal") | join(", ") }}][{{ "file_index::BIGINT + 1" if values | length > 1 else 1 }}]
{%- endmacro %}
{% for parts in layouts %}
{% set rows = parts[0].rows %}
SELECT
    {{ batch_id }}::BIGINT AS batch_id,
    {{ by_part(parts | map(attribute="rows_before") | list) }}
{% if rows.is_rewritten %}
        + raw_id AS raw_id,
    source_line_number,
    malformed_line,
{% else %}
        + file_row_number + 1 AS raw_id,
    file_row_number + 1 AS source_line_number,
    NULL::VARCHAR AS malformed_line,
{% endif %}
{% for name, column in columns.items() %}
    {% if name in rows.columns %}
        {% set value = rows.columns[name].expression %}
    {% elif name in parts[0].folder_values %}
        {% set value = by_part(parts | map(attribute="folder_values." ~ name) | list) %}
    {% else %}
        {% set value = "NULL" %}
    {% endif %}
    {# Times of one unit: as nanoseconds, one part's year 3019 would overflow. #}
    {% set type = {"text": "VARCHAR", "time": "TIMESTAMP"}.get(column.kind) %}
    {{ "CAST(%s AS %s)" | format(value, type) if type else value }} AS {{ name | id }},
{% endfor %}
FROM read_parquet([{{ parts | map(attribute="rows.path") | map("file") | join(", ") }}], hive_partitioning = false)
{{ "UNION ALL" if not loop.last }}
{% endfor %}
