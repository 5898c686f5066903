{% set required = required | default([]) %}
{% macro nulls(name) %}
{{ "NOT NULL" if name in key + required else "NOT NULL DEFAULT 0" if name in false_by_default | default([]) else "NULL" }}
{%- endmacro %}
IF OBJECT_ID('{{ table }}') IS NULL
    CREATE TABLE {{ table }} (
{% for name, type in columns.items() %}
        [{{ name }}] {{ type }} {{ nulls(name) }}{{ "," if key or not loop.last }}
{% endfor %}
{% if key %}
        PRIMARY KEY CLUSTERED ({{ key | join(", ") }}) WITH (DATA_COMPRESSION = PAGE)
{% endif %}
    ){{ " WITH (DATA_COMPRESSION = PAGE)" if not key }};
{% if may_be_new %}
ELSE
BEGIN
    -- Columns that the table may have gained since it was made.
{% for name in may_be_new %}
    IF COL_LENGTH('{{ table }}', '{{ name }}') IS NULL ALTER TABLE {{ table }} ADD [{{ name }}] {{ columns[name] }} {{ nulls(name) }};
{% endfor %}
{% for name in dropped | default([]) %}
    -- It only fills another column, which has its values.
    IF COL_LENGTH('{{ table }}', '{{ name }}') IS NOT NULL ALTER TABLE {{ table }} DROP COLUMN [{{ name }}];
{% endfor %}
{% for name in required %}
{% set constraint = "CK_%s_%s" | format(table.split(".")[1], name) %}
    -- An earlier release let it be NULL. A constraint only reads the rows, where ALTER COLUMN may write them all.
    IF COLUMNPROPERTY(OBJECT_ID('{{ table }}'), '{{ name }}', 'AllowsNull') = 1 AND NOT EXISTS (
        SELECT 1 FROM sys.check_constraints WHERE parent_object_id = OBJECT_ID('{{ table }}') AND name LIKE '{{ constraint }}%')
        ALTER TABLE {{ table }} ADD CONSTRAINT {{ constraint }} CHECK ([{{ name }}] IS NOT NULL);
{% endfor %}
END;
{% endif %}
