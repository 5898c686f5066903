{# `statement` is the one that SQLite runs directly. #}
{% set by_hand = {
    "batch_guid": "LOWER(CAST(NEWID() AS VARCHAR(36)))", "fleet": "'yellow'", "batch_status": "'STARTED'",
    "started_at": "SYSUTCDATETIME()", "created_by": "SUSER_SNAME()", "contract_hash": "''",
    "is_current": "0", "is_official": "0", "is_partial": "0", "options": "'{}'", "pickup_months": "'{}'",
    "state": "'dropped'",
} %}
-- Opens a batch, once for each @batch_guid. Given only a file's name, as by the C# tool, it opens
-- one that is only a record: no file of it is in Bronze, so no load takes it up.
CREATE PROCEDURE {{ name }}
    @source_file_name {{ parameters.source_file_name }},
    @batch_id BIGINT = NULL OUTPUT,
{% for parameter, type in parameters.items() if parameter != "source_file_name" %}
    @{{ parameter }} {{ type }} = NULL{{ "," if not loop.last }}
{% endfor %}
AS
BEGIN
    SET NOCOUNT ON;
    IF @batch_guid IS NULL
        SELECT
{% for parameter, value in by_hand.items() %}
            @{{ parameter }} = COALESCE(@{{ parameter }}, {{ value }}){{ ";" if loop.last else "," }}
{% endfor %}
    IF NOT EXISTS (SELECT 1 FROM ops.BatchControl WHERE batch_guid = @batch_guid)
        {{ statement }};
    SELECT @batch_id = batch_id FROM ops.BatchControl WHERE batch_guid = @batch_guid;
    SELECT @batch_id AS batch_id;
END;
