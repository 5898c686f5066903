{% import "sqlserver/parts.sql" as parts %}
{% set pickup = "[" ~ contract.roles.pickup ~ "]" %}
{% set stays %}
trip.batch_id <> @batch_id AND trip.batch_id NOT IN ({{ parts.ids("@leaving") }})
{%- endset %}
{{ parts.drop_procedure(name) }}
-- Marks the rows whose trip an earlier line has, or core has from a batch that is not leaving.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT,
    @month_start DATETIME2(3),
    @leaving VARCHAR(8000) = ''  -- batch ids, separated by commas
AS
BEGIN
    SET NOCOUNT ON;
{% if contract.primary_key %}
    SET XACT_ABORT ON;
    DECLARE @month_end DATETIME2(3) = DATEADD(MONTH, 1, @month_start);
    DECLARE @duplicates TABLE (raw_id BIGINT PRIMARY KEY);

    -- One sort, in which core's copy comes first as row 0. Of core it reads only the month, and an
    -- entry for each stray. There is no join, since statistics know nothing of a new batch.
    INSERT INTO @duplicates (raw_id)
    SELECT raw_id
    FROM (
        SELECT raw_id, ROW_NUMBER() OVER (PARTITION BY row_hash ORDER BY raw_id) AS copy_number
        FROM (
            SELECT raw_id, row_hash FROM {{ tables.clean }} WHERE batch_id = @batch_id
            UNION ALL
            SELECT 0, row_hash FROM {{ tables.core }} AS trip
            WHERE {{ pickup }} >= @month_start AND {{ pickup }} < @month_end
                AND {{ stays }}
            UNION ALL
            SELECT 0, row_hash FROM {{ tables.clean }} AS stray
            WHERE batch_id = @batch_id AND ({{ pickup }} < @month_start OR {{ pickup }} >= @month_end)
                AND 0 < (
                    SELECT COUNT(*) FROM {{ tables.core }} AS trip
                    WHERE trip.{{ pickup }} = stray.{{ pickup }} AND trip.row_hash = stray.row_hash
                        AND {{ stays }})
        ) AS copies
    ) AS numbered
    WHERE copy_number > 1 AND raw_id > 0
    OPTION (RECOMPILE);

    BEGIN TRANSACTION;
    UPDATE {{ tables.clean }} SET is_duplicate = 0 WHERE batch_id = @batch_id AND is_duplicate = 1;
    IF EXISTS (SELECT 1 FROM @duplicates)
        UPDATE clean SET is_duplicate = 1
        FROM {{ tables.clean }} AS clean
        WHERE clean.batch_id = @batch_id
            AND 0 < (SELECT COUNT(*) FROM @duplicates AS found WHERE found.raw_id = clean.raw_id)
        OPTION (RECOMPILE);
    COMMIT TRANSACTION;
{% endif %}
END;
