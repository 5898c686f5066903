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
{{ parts.drop_procedure(name) }}
-- The swap, all or nothing: some batches leave core, and others come to have in it exactly their
-- rows that are not marked as duplicates.
CREATE PROCEDURE {{ name }}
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

{% call each("@batches") %}
        IF NOT EXISTS (SELECT 1 FROM {{ tables.core }} WHERE batch_id = @one)
            {{ insert() }}
            OPTION (RECOMPILE);
        ELSE
            {{ insert() }} AND NOT EXISTS (
                SELECT 1 FROM {{ tables.core }} AS trip WHERE {{ parts.same_row("trip", "clean") }})
            OPTION (RECOMPILE);
{%- endcall %}

    COMMIT TRANSACTION;
END;
