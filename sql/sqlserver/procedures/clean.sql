{% import "sqlserver/parts.sql" as parts %}
-- Accepts the clean rows that the loader has sent, or fails the batch: each row that was read must
-- be either clean or rejected. Parsing is not done here, because TRY_CAST would turn '1.0' into
-- NULL and an empty string into 0.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT,
    @rows_cleaned BIGINT = NULL OUTPUT
AS
BEGIN
    SET NOCOUNT ON;
    DECLARE @read BIGINT, @clean BIGINT, @rejected BIGINT, @both BIGINT, @message NVARCHAR(400);
    IF EXISTS (SELECT 1 FROM ops.BatchControl WHERE batch_id = @batch_id AND contract_hash = '')
        THROW 51004, 'This batch was opened by hand, and only the loader types rows. Give its file to `taxi load`', 1;
    -- No row is found once retention has cleared the batch's clean rows.
    SELECT @read = total_rows_read FROM ops.BatchControl
    WHERE batch_id = @batch_id AND COALESCE(rows_cleared, '') NOT LIKE '%staging%';
    SELECT @clean = COUNT_BIG(*) FROM {{ tables.clean }} WHERE batch_id = @batch_id;
    SELECT @rejected = COUNT_BIG(*) FROM {{ tables.rejected }} WHERE batch_id = @batch_id;
    SELECT @both = COUNT_BIG(*)
    FROM {{ tables.rejected }} AS rejected
    JOIN {{ tables.clean }} AS clean ON {{ parts.same_row("clean", "rejected") }}
    WHERE {{ parts.of_batch("rejected", "@batch_id") }};
    IF @read <> @clean + @rejected OR @both > 0
    BEGIN
        SET @message = CONCAT('Batch ', @batch_id, ' has ', @read, ' rows, but staging has ', @clean,
            ' clean and ', @rejected, ' rejected, with ', @both, ' in both. Run the load again');
        THROW 51001, @message, 1;
    END;
    SELECT @rows_cleaned = COALESCE(total_rows_cleaned, @clean) FROM ops.BatchControl WHERE batch_id = @batch_id;
END;
