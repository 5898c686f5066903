{# Parquet files under a fixed schema: a column that a file lacks is NULL.
   A pattern may match nothing, but a file that is named must exist. #}
{% if not files %}
(SELECT {% for name, type in columns.items() %}NULL::{{ type }} AS {{ name | id }}, {% endfor %}WHERE false)
{% else %}
read_parquet({{ files }}, hive_partitioning = false, allow_empty = {{ "*" in files }}, schema = MAP {
{% for name, type in columns.items() %}
    '{{ name }}': {name: '{{ name }}', type: '{{ type }}', default_value: NULL},
{% endfor %}
})
{% endif %}
