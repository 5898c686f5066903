{% import "sqlserver/parts.sql" as parts %}
{{ parts.drop_procedure(name) }}
-- Lands one row: the way in when bulk copy is not installed.
CREATE PROCEDURE {{ name }}
{% for column, type in columns.raw.items() %}
    @{{ column }} {{ type }}{{ " = NULL" if column not in ("batch_id", "raw_id") }}{{ "," if not loop.last }}
{% endfor %}
AS
BEGIN
    SET NOCOUNT ON;
    INSERT INTO {{ tables.raw }} ({{ parts.names(columns.raw) }})
    SELECT @{{ columns.raw | join(", @") }}
    WHERE NOT EXISTS (SELECT 1 FROM {{ tables.raw }} WHERE batch_id = @batch_id AND raw_id = @raw_id);
END;
