{% import "sqlserver/parts.sql" as parts %}
{% set carried = ["source_month"] + contract.core_columns | list + contract.zone_sources | list
    + ["trip_duration_minutes", "row_hash", "quality_flags"]
    + (["is_reversed"] if contract.reversals else []) %}
{% macro insert() %}
INSERT INTO {{ tables.core }} (trip_id, batch_id, source_raw_id, loaded_at, {{ parts.names(carried) }})
            SELECT batch_id * {{ TRIP_ID_STRIDE }} + raw_id, batch_id, raw_id, @now, {{ parts.names(carried) }}
            FROM {{ tables.clean }} AS clean
            WHERE {{ parts.of_batch("clean", "@one") }} AND is_duplicate = 0
{%- endmacro %}
{% macro each(list) %}
    SELECT @one = MIN(id) FROM ({{ parts.ids(list) }}) AS batches (id);
    WHILE @one IS NOT NULL
    BEGIN
{{ caller() }}
        SELECT @one = MIN(id) FROM ({{ parts.ids(list) }}) AS batches (id) WHERE id > @one;
    END;
{% endmacro %}
-- The swap, all or nothing: some batches leave core, and others come to have in it exactly their
-- rows that are not marked as duplicates. Given @batch_id, as by the C# tool, it only adds the
-- clean rows that core lacks of that batch, which the loader must have admitted.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT = NULL,
    @rows_loaded BIGINT = NULL OUTPUT,  -- the trips that @batch_id has in core
    @batches VARCHAR(MAX) = '',  -- batch ids, separated by commas
    @leaving VARCHAR(MAX) = ''
AS
BEGIN
    SET NOCOUNT ON;
    SET XACT_ABORT ON;
    DECLARE @now DATETIME2(3) = SYSUTCDATETIME();
    DECLARE @one BIGINT;
    BEGIN TRANSACTION;
    {% filter indent %}{% include "sqlserver/lock_core.sql" %}{% endfilter %}

    IF @batch_id IS NOT NULL AND NOT EXISTS (SELECT 1 FROM ops.BatchControl WHERE batch_id = @batch_id AND is_current = 1)
    BEGIN
        COMMIT TRANSACTION;
        THROW 51005, 'That batch is not current. `taxi load` compares a batch with the others before it enters core', 1;
    END;

{% call each("@leaving") %}
        DELETE FROM {{ tables.core }} WHERE batch_id = @one;
{%- endcall %}

    -- Every copy that gives way leaves before the one that takes its place enters.
{% call each("@batches") %}
        DELETE trip
        FROM {{ marks }} AS mark
        JOIN {{ tables.core }} AS trip ON {{ parts.same_row("trip", "mark") }}
        WHERE {{ parts.of_batch("mark", "@one") }} AND mark.is_duplicate = 1
        OPTION (RECOMPILE);
{% if contract.reversals %}
        UPDATE trip SET is_reversed = 1
        FROM {{ marks }} AS mark
        JOIN {{ tables.core }} AS trip ON {{ parts.same_row("trip", "mark") }}
        WHERE {{ parts.of_batch("mark", "@one") }} AND mark.is_reversed = 1 AND trip.is_reversed = 0
        OPTION (RECOMPILE);
        UPDATE trip SET is_reversed = 0
        FROM {{ tables.core }} AS trip
        WHERE {{ parts.of_batch("trip", "@one") }} AND trip.is_reversed = 1 AND NOT EXISTS (
            SELECT 1 FROM {{ marks }} AS mark
            WHERE {{ parts.same_row("mark", "trip") }} AND mark.is_reversed = 1)
        OPTION (RECOMPILE);
{% endif %}
{%- endcall %}

    IF @batch_id IS NOT NULL SET @batches = CAST(@batch_id AS VARCHAR(20));
{% call each("@batches") %}
        IF NOT EXISTS (SELECT 1 FROM {{ tables.core }} WHERE batch_id = @one)
            {{ insert() }}
            OPTION (RECOMPILE);
        ELSE
            {{ insert() }} AND NOT EXISTS (
                SELECT 1 FROM {{ tables.core }} AS trip WHERE {{ parts.same_row("trip", "clean") }})
            OPTION (RECOMPILE);
{%- endcall %}

    IF @batch_id IS NOT NULL SELECT @rows_loaded = COUNT_BIG(*) FROM {{ tables.core }} WHERE batch_id = @batch_id;
    COMMIT TRANSACTION;
END;
