{# Parquet files under a fixed schema: a column that a file lacks is NULL. #}
{% if not files %}
(SELECT {% for name, type in columns.items() %}NULL::{{ type }} AS {{ name | id }}, {% endfor %}WHERE false)
{% else %}
read_parquet([{{ files | join(", ") }}], hive_partitioning = false, allow_empty = {{ may_match_nothing }},
{% if path_column is defined %}
filename = '{{ path_column }}',
{% endif %}
schema = MAP {
{% for name, type in columns.items() %}
    '{{ name }}': {name: '{{ name }}', type: '{{ type }}', default_value: NULL},
{% endfor %}
})
{% endif %}
