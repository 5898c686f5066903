{# What Management Studio shows as a column's description. One that is there already is left alone. #}
{% set schema, name = table.split(".") %}
DECLARE @described TABLE (name SYSNAME);
INSERT INTO @described
SELECT columns.name FROM sys.extended_properties AS said
JOIN sys.columns AS columns ON columns.object_id = said.major_id AND columns.column_id = said.minor_id
WHERE said.class = 1 AND said.major_id = OBJECT_ID('{{ table }}') AND said.name = 'MS_Description';
{% for column, comment in comments.items() %}
IF NOT EXISTS (SELECT 1 FROM @described WHERE name = '{{ column }}')
    EXEC sp_addextendedproperty 'MS_Description', N{{ comment[:3000] | literal }}, 'SCHEMA', '{{ schema }}', '{{ kind }}', '{{ name }}', 'COLUMN', '{{ column }}';
{% endfor %}
