{% import "sqlserver/parts.sql" as parts %}
{% set carried = ["source_month"] + contract.core_columns | list + contract.zone_sources | list
    + ["trip_duration_minutes", "row_hash", "quality_flags"] %}
-- Makes a batch's clean rows agree with {{ marks }}, where the loader has listed those
-- that are duplicates or reversed in the light of all other batches. Only rows that differ change.
-- A call by hand only counts: the marks there may be those of a swap that did not happen.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT,
    @rows_deduplicated BIGINT = NULL OUTPUT,
    @has_new_marks BIT = 0
AS
BEGIN
    SET NOCOUNT ON;
    SET XACT_ABORT ON;
    IF @has_new_marks = 0
    BEGIN
        SELECT @rows_deduplicated = COUNT_BIG(*) FROM {{ tables.clean }} WHERE batch_id = @batch_id AND is_duplicate = 1;
        RETURN;
    END;
    BEGIN TRANSACTION;

    -- Retention may have cleared the clean row of a trip that now gives way to a better copy.
    INSERT INTO {{ tables.clean }} (batch_id, raw_id, is_duplicate, {{ parts.names(carried) }})
    SELECT mark.batch_id, mark.raw_id, 0, {{ parts.names(carried, "trip.") }}
    FROM {{ marks }} AS mark
    JOIN {{ tables.core }} AS trip ON {{ parts.same_row("trip", "mark") }}
    WHERE {{ parts.of_batch("mark", "@batch_id") }} AND mark.is_duplicate = 1 AND NOT EXISTS (
        SELECT 1 FROM {{ tables.clean }} AS clean WHERE {{ parts.same_row("clean", "mark") }})
    OPTION (RECOMPILE);

    UPDATE clean
    SET is_duplicate = mark.is_duplicate, duplicate_of = mark.duplicate_of{{ ", is_reversed = mark.is_reversed" if contract.reversals }}
    FROM {{ marks }} AS mark
    JOIN {{ tables.clean }} AS clean ON {{ parts.same_row("clean", "mark") }}
    WHERE {{ parts.of_batch("mark", "@batch_id") }} AND (
        clean.is_duplicate <> mark.is_duplicate
{% if contract.reversals %}
        OR clean.is_reversed IS NULL OR clean.is_reversed <> mark.is_reversed
{% endif %}
        OR COALESCE(clean.duplicate_of, 0) <> COALESCE(mark.duplicate_of, 0))
    OPTION (RECOMPILE);

    UPDATE clean
    SET is_duplicate = 0, duplicate_of = NULL{{ ", is_reversed = 0" if contract.reversals }}
    FROM {{ tables.clean }} AS clean
    WHERE {{ parts.of_batch("clean", "@batch_id") }}
        AND (clean.is_duplicate = 1{{ " OR clean.is_reversed = 1" if contract.reversals }})
        AND NOT EXISTS (SELECT 1 FROM {{ marks }} AS mark WHERE {{ parts.same_row("mark", "clean") }})
    OPTION (RECOMPILE);

    COMMIT TRANSACTION;
END;
