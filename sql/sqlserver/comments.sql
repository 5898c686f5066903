{# What Management Studio shows as a column's description. Babelfish keeps a view's out of sight, even after a drop. #}
DECLARE @number INT = 0, @column SYSNAME, @comment NVARCHAR(3000);
WHILE @number < {{ it.comments | length }}{{ " AND CHARINDEX('Babelfish', @@VERSION) = 0" if it.kind == "VIEW" }}
BEGIN
    SET @number = @number + 1;
    SELECT @column = name, @comment = comment FROM (VALUES
{% for column, comment in it.comments.items() %}
        ({{ loop.index }}, '{{ column }}', N{{ comment | literal }}){{ "," if not loop.last }}
{% endfor %}
    ) AS comments (number, name, comment) WHERE number = @number;
{% set arguments = "'MS_Description', @comment, 'SCHEMA', '%s', '%s', '%s', 'COLUMN', @column" | format(schema, it.kind, own_name) %}
    IF EXISTS (
        SELECT 1 FROM sys.extended_properties
        WHERE class = 1 AND name = 'MS_Description' AND major_id = OBJECT_ID('{{ it.name }}')
            AND COL_NAME(major_id, minor_id) = @column)
        EXEC sp_updateextendedproperty {{ arguments }};
    ELSE
        EXEC sp_addextendedproperty {{ arguments }};
END;
