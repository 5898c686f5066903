{% import "sqlserver/parts.sql" as parts %}
-- Gives a batch's rejected rows their line numbers and text, from landing. The loader has applied
-- the rules, and has sent only each row's id and reasons.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT,
    @rows_rejected BIGINT = NULL OUTPUT,
    @first_raw_id BIGINT = 0,  -- the loader does a large batch in pieces
    @last_raw_id BIGINT = {{ TRIP_ID_STRIDE }}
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
        AND rejected.raw_id BETWEEN @first_raw_id AND @last_raw_id
    OPTION (RECOMPILE);

    DECLARE @found BIGINT;
    SELECT @rows_rejected = COUNT_BIG(*), @found = COUNT_BIG(CASE WHEN source_line_number IS NOT NULL THEN 1 END)
    FROM {{ tables.rejected }} WHERE batch_id = @batch_id AND raw_id BETWEEN @first_raw_id AND @last_raw_id;
    IF @found < @rows_rejected
        THROW 51002, 'Landing has lost rows of this batch. Unload the batch, and load its file again', 1;
END;
