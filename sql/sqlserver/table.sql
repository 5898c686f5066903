IF OBJECT_ID('{{ table }}') IS NULL
    CREATE TABLE {{ table }} (
{% for name, type in columns.items() %}
        [{{ name }}] {{ type }} {{ "NOT NULL" if name in key else "NULL" }}{{ "," if key or not loop.last }}
{% endfor %}
{% if key %}
        PRIMARY KEY CLUSTERED ({{ key | join(", ") }}) WITH (DATA_COMPRESSION = PAGE)
{% endif %}
    ){{ " WITH (DATA_COMPRESSION = PAGE)" if not key }};
{% if may_be_new %}
GO
-- Columns that the table may have gained since it was made.
{% for name in may_be_new %}
IF COL_LENGTH('{{ table }}', '{{ name }}') IS NULL ALTER TABLE {{ table }} ADD [{{ name }}] {{ columns[name] }} NULL;
{% endfor %}
{% endif %}
