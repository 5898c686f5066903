{% if not is_azure %}
USE {{ database | bracket }};
GO
{% endif %}
-- Filtered indexes need these, and sqlcmd turns the first off.
SET QUOTED_IDENTIFIER ON;
SET ANSI_NULLS ON;
GO
-- Someone else's objects of the same names, such as the C# tool's, stop all that follows.
IF DB_NAME() <> N{{ database | literal }} OR (OBJECT_ID('ops.LedgerVersion') IS NULL AND EXISTS (
    SELECT 1 FROM (VALUES
{% for name in names %}
        ('{{ name }}'){{ "," if not loop.last }}
{% endfor %}
    ) AS ours (name) WHERE OBJECT_ID(name) IS NOT NULL))
BEGIN
    RAISERROR ('The connection is not in the database that the script names, or that has objects that taxi-assets did not make. Nothing was changed.', 16, 1);
    SET NOEXEC ON;
END;
