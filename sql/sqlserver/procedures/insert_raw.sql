{% import "sqlserver/parts.sql" as parts %}
-- Lands one row: the way in when bulk copy is not installed.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT,
    @import_file_id BIGINT = NULL,  -- the C# tool gives it, and here the batch has it
{% for column, type in columns.raw.items() if column != "batch_id" %}
    @{{ column }} {{ type }} = NULL{{ "," if not loop.last }}
{% endfor %}
AS
BEGIN
    SET NOCOUNT ON;
    IF @raw_id IS NULL
        SELECT @raw_id = COALESCE(MAX(raw_id), 0) + 1 FROM {{ tables.raw }} WHERE batch_id = @batch_id;
    INSERT INTO {{ tables.raw }} ({{ parts.names(columns.raw) }})
    SELECT @{{ columns.raw | join(", @") }}
    WHERE NOT EXISTS (SELECT 1 FROM {{ tables.raw }} WHERE batch_id = @batch_id AND raw_id = @raw_id);
END;
