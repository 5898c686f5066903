{% if not is_azure %}
USE {{ database | bracket }};
GO
{% endif %}
-- Filtered indexes need these, and sqlcmd turns the first off.
SET QUOTED_IDENTIFIER ON;
SET ANSI_NULLS ON;
GO
-- Someone else's objects of the same names, such as the C# tool's, stop all that follows.
{% include "sqlserver/foreign_objects.sql" %}

IF DB_NAME() <> N{{ database | literal }} OR @foreign IS NOT NULL
BEGIN
    DECLARE @named VARCHAR(1000) = COALESCE(@foreign, 'none');
    RAISERROR ('The connection is not in the database that the script names, or that has objects that taxi-assets did not make (%s). Nothing was changed.', 16, 1, @named);
    SET NOEXEC ON;
END;
