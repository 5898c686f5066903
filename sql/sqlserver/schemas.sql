{% for schema in schemas %}
IF SCHEMA_ID('{{ schema }}') IS NULL EXEC ('CREATE SCHEMA {{ schema }}');
{% endfor %}
