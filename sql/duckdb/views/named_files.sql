{# `told` has columns whose value follows from the file, so that a filter on them opens no other. #}
{% set key = 'array_to_string(parse_path("path of file")[-2:], \'/\')' %}
(
    SELECT * EXCLUDE ("path of file")
{% if told %}
    REPLACE (
    {% for column, values in told.items() %}
        MAP([{{ values | map('literal') | join(', ') }}], {{ values.values() | list }}::{{ columns[column] }}[])[{{ key }}] AS {{ column }},
    {% endfor %}
    )
{% endif %}
    FROM {% with path_column = "path of file", may_match_nothing = false %}{% include "duckdb/scan.sql" %}{% endwith %}

)
