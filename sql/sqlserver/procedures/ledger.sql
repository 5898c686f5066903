{# The three procedures of the ledger. `statement` is the one that SQLite runs directly. #}
{% import "sqlserver/parts.sql" as parts %}
{{ parts.drop_procedure("ops." ~ name) }}
CREATE PROCEDURE ops.{{ name }}
{% for parameter, type in parameters.items() %}
    @{{ parameter }} {{ type }}{{ "," if not loop.last }}
{% endfor %}
AS
BEGIN
    SET NOCOUNT ON;
{% if name == "usp_start_batch" %}
    IF NOT EXISTS (SELECT 1 FROM ops.BatchControl WHERE batch_guid = @batch_guid)
        {{ statement }};
    SELECT batch_id FROM ops.BatchControl WHERE batch_guid = @batch_guid;
{% elif name == "usp_log_error" %}
    IF NOT EXISTS (SELECT 1 FROM ops.ExecutionError WHERE batch_id = @batch_id AND step_name = @step_name)
        {{ statement }};
{% else %}
    {{ statement }};
{% endif %}
END;
