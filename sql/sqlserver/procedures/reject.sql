{% import "sqlserver/parts.sql" as parts %}
{{ parts.drop_procedure(name) }}
-- Gives a batch's rejected rows their line numbers and text, from landing. The loader has applied
-- the rules, and has sent only each row's id and reasons.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT
AS
BEGIN
    SET NOCOUNT ON;
    UPDATE rejected
    SET source_line_number = raw.source_line_number,
{% for column in contract.columns %}
        [{{ column }}] = CASE WHEN DATALENGTH(raw.[{{ column }}]) > 0 THEN raw.[{{ column }}] END,
{% endfor %}
        malformed_line = raw.malformed_line
    FROM {{ tables.rejected }} AS rejected
    JOIN {{ tables.raw }} AS raw ON {{ parts.same_row("raw", "rejected") }}
    WHERE {{ parts.of_batch("rejected", "@batch_id") }} AND rejected.source_line_number IS NULL
    OPTION (RECOMPILE);

    IF EXISTS (SELECT 1 FROM {{ tables.rejected }} WHERE batch_id = @batch_id AND source_line_number IS NULL)
        THROW 51002, 'Landing has lost rows of this batch. Unload the batch, and load its file again', 1;
END;
