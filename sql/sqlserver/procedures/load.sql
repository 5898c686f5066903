{% import "sqlserver/parts.sql" as parts %}
{% set carried = ["source_month"] + contract.columns | list + ["trip_duration_minutes", "row_hash"]
    + (["is_reversed"] if contract.reversals else []) %}
{% macro insert() %}
INSERT INTO {{ tables.core }} (trip_id, batch_id, source_raw_id, loaded_at, {{ parts.names(carried) }})
            SELECT batch_id * {{ TRIP_ID_STRIDE }} + raw_id, batch_id, raw_id, @now, {{ parts.names(carried) }}
            FROM {{ tables.clean }} AS clean
            WHERE batch_id = @one AND is_duplicate = 0
{%- endmacro %}
{% macro marked(column) %}
(SELECT COUNT(*) FROM {{ marks }} AS mark
                WHERE mark.batch_id = @one AND mark.raw_id = trip.source_raw_id AND mark.{{ column }} = 1)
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
        DELETE trip FROM {{ tables.core }} AS trip
        WHERE trip.batch_id = @one AND 0 < {{ marked("is_duplicate") }}
        OPTION (RECOMPILE);
{% if contract.reversals %}
        UPDATE trip SET is_reversed = 1 - CAST(trip.is_reversed AS INT)
        FROM {{ tables.core }} AS trip
        WHERE trip.batch_id = @one AND CAST(trip.is_reversed AS INT) <> {{ marked("is_reversed") }}
        OPTION (RECOMPILE);
{% endif %}
{%- endcall %}

{% call each("@batches") %}
        IF NOT EXISTS (SELECT 1 FROM {{ tables.core }} WHERE batch_id = @one)
            {{ insert() }}
            OPTION (RECOMPILE);
        ELSE
            {{ insert() }} AND 0 = (
                SELECT COUNT(*) FROM {{ tables.core }} AS trip
                WHERE trip.batch_id = @one AND trip.source_raw_id = clean.raw_id)
            OPTION (RECOMPILE);
{%- endcall %}

    COMMIT TRANSACTION;
END;
