SELECT {{ column }}, name FROM (VALUES
{% for code, name in names.items() %}
    ({{ code | literal }}, {{ name | literal }}){{ "," if not loop.last }}
{% endfor %}
) AS codes ({{ column }}, name)
