{% import "sqlserver/parts.sql" as parts %}
{% set carried = ["source_month"] + contract.columns | list + ["trip_duration_minutes", "row_hash"]
    + (["is_reversed"] if contract.reversals else []) %}
{% macro insert() %}
INSERT INTO {{ tables.core }} (trip_id, batch_id, source_raw_id, loaded_at, {{ parts.names(carried) }})
        SELECT batch_id * {{ TRIP_ID_STRIDE }} + raw_id, batch_id, raw_id, @now, {{ parts.names(carried) }}
{%- endmacro %}
{% set rows %}
{{ tables.core }} WHERE batch_id = @one{{ " AND is_reversed = 0" if contract.reversals }}
{%- endset %}
{% set roles = contract.roles %}
{{ parts.drop_procedure(name) }}
-- The swap: one batch enters core and others leave, all or nothing.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT = NULL,
    @leaving VARCHAR(8000) = '',  -- batch ids, separated by commas
    @heirs VARCHAR(8000) = ''     -- batches that may have a duplicate of a trip that leaves
AS
BEGIN
    SET NOCOUNT ON;
    SET XACT_ABORT ON;
    DECLARE @now DATETIME2(3) = SYSUTCDATETIME();
    DECLARE @one BIGINT;
    BEGIN TRANSACTION;
    {% filter indent %}{% include "sqlserver/lock_core.sql" %}{% endfilter %}


    SELECT @one = MIN(id) FROM ({{ parts.ids("@leaving") }}) AS batches (id);
    WHILE @one IS NOT NULL
    BEGIN
        DELETE FROM {{ tables.core }} WHERE batch_id = @one;
        DELETE FROM {{ totals }} WHERE batch_id = @one;
        SELECT @one = MIN(id) FROM ({{ parts.ids("@leaving") }}) AS batches (id) WHERE id > @one;
    END;

    IF NOT EXISTS (SELECT 1 FROM {{ tables.core }} WHERE batch_id = @batch_id)
        {{ insert() }}
        FROM {{ tables.clean }}
        WHERE batch_id = @batch_id AND is_duplicate = 0
        OPTION (RECOMPILE);

{% if contract.primary_key %}
    -- A trip that has left comes back from the oldest batch that has a copy.
    SELECT @one = MIN(id) FROM ({{ parts.ids("@heirs") }}) AS batches (id);
    WHILE @one IS NOT NULL
    BEGIN
        {{ insert() }}
        FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY row_hash ORDER BY raw_id) AS copy_number
            FROM {{ tables.clean }}
            WHERE batch_id = @one AND is_duplicate = 1
        ) AS copies
        WHERE copy_number = 1 AND 0 = (
            SELECT COUNT(*) FROM {{ tables.core }} AS trip
            WHERE trip.[{{ roles.pickup }}] = copies.[{{ roles.pickup }}] AND trip.row_hash = copies.row_hash);
        UPDATE clean SET is_duplicate = 0
        FROM {{ tables.clean }} AS clean
        WHERE clean.batch_id = @one AND clean.is_duplicate = 1 AND 0 < (
            SELECT COUNT(*) FROM {{ tables.core }} AS trip
            WHERE trip.batch_id = @one AND trip.source_raw_id = clean.raw_id);
        SELECT @one = MIN(id) FROM ({{ parts.ids("@heirs") }}) AS batches (id) WHERE id > @one;
    END;

{% endif %}
    DECLARE @changed VARCHAR(8000) = CONCAT(@heirs, ',', @batch_id);
    SELECT @one = MIN(id) FROM ({{ parts.ids("@changed") }}) AS batches (id);
    WHILE @one IS NOT NULL
    BEGIN
        DELETE FROM {{ totals }} WHERE batch_id = @one;
        INSERT INTO {{ totals }} (batch_id, pickup_date, pickup_location_id, trips, revenue, distance, tips)
        SELECT @one, totals.* FROM (
            {% filter indent(12) %}{% include "daily_totals.sql" %}{% endfilter %}

        ) AS totals;
        SELECT @one = MIN(id) FROM ({{ parts.ids("@changed") }}) AS batches (id) WHERE id > @one;
    END;

    COMMIT TRANSACTION;
END;
