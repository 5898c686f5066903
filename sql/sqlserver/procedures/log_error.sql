{# `statement` is the one that SQLite runs directly. #}
-- Logs the first error of a batch's step. The message takes in what the C# tool gives apart.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT,
    @step_name {{ parameters.step_name }},
    @error_number INT = NULL,
    @error_severity INT = NULL,
    @error_state INT = NULL,
    @error_procedure NVARCHAR(200) = NULL,
    @error_line INT = NULL,
    @error_message {{ parameters.error_message }},
    @occurred_at {{ parameters.occurred_at }} = NULL
AS
BEGIN
    SET NOCOUNT ON;
    SET @occurred_at = COALESCE(@occurred_at, SYSUTCDATETIME());
{% for detail in ("severity", "state", "procedure", "line") %}
    IF @error_{{ detail }} IS NOT NULL SET @error_message = CONCAT(@error_message, '; {{ detail }} ', @error_{{ detail }});
{% endfor %}
    IF NOT EXISTS (SELECT 1 FROM ops.ExecutionError WHERE batch_id = @batch_id AND step_name = @step_name)
        {{ statement }};
END;
