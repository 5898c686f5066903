{# `statement` is the one that SQLite runs directly. #}
{% set counts = ["read", "landed", "cleaned", "rejected", "loaded"] %}
-- Sets a batch's status. The loader also gives the @state from which that follows. Without one, as
-- from the C# tool, it finishes a batch that was opened by hand, and changes none of the loader's.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT,
    @batch_status {{ parameters.batch_status }},
{% for count in counts %}
    @total_rows_{{ count }} BIGINT = NULL,
{% endfor %}
    @error_message {{ parameters.error_message }} = NULL,
{% for parameter, type in parameters.items() if parameter not in ("batch_id", "batch_status", "error_message") %}
    @{{ parameter }} {{ type }} = NULL{{ "," if not loop.last }}
{% endfor %}
AS
BEGIN
    SET NOCOUNT ON;
    IF @state IS NOT NULL
        {{ statement }};
    ELSE IF EXISTS (SELECT 1 FROM ops.BatchControl WHERE batch_id = @batch_id AND contract_hash = '')
        UPDATE ops.BatchControl
        SET batch_status = @batch_status, finished_at = SYSUTCDATETIME(),
{% for count in counts %}
            total_rows_{{ count }} = COALESCE(@total_rows_{{ count }}, total_rows_{{ count }}),
{% endfor %}
            error_message = COALESCE(@error_message, error_message)
        WHERE batch_id = @batch_id;
    ELSE IF NOT EXISTS (SELECT 1 FROM ops.BatchControl WHERE batch_id = @batch_id AND batch_status = @batch_status)
        THROW 51003, 'No such batch was opened by hand. `taxi load` and `taxi unload` set the status of the others', 1;
END;
