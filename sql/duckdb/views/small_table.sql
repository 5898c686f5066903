{% if file.exists() %}
FROM read_json({{ file | file }}, format = 'newline_delimited', hive_partitioning = false, columns = {{ columns }})
{% else %}
FROM ({% with files = [] %}{% include "duckdb/scan.sql" %}{% endwith %})
{% endif %}
