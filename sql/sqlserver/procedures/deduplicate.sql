{% import "sqlserver/parts.sql" as parts %}
{% set carried = ["source_month"] + contract.columns | list + ["trip_duration_minutes", "row_hash"] %}
{% macro mark(row, id) %}
FROM {{ marks }} AS mark WHERE mark.batch_id = @batch_id AND mark.raw_id = {{ row }}.{{ id }}
{%- endmacro %}
{{ parts.drop_procedure(name) }}
-- Gives a batch's clean rows the marks that the loader has sent to {{ marks }}.
-- Each row is looked up by itself: statistics know nothing of a new batch, and a join could scan it for each.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT
AS
BEGIN
    SET NOCOUNT ON;
    SET XACT_ABORT ON;
    BEGIN TRANSACTION;

    -- Retention may have cleared the clean row of a trip that now gives way to a better copy.
    INSERT INTO {{ tables.clean }} (batch_id, raw_id, is_duplicate, {{ parts.names(carried) }})
    SELECT batch_id, source_raw_id, 0, {{ parts.names(carried) }}
    FROM {{ tables.core }} AS trip
    WHERE trip.batch_id = @batch_id
        AND 0 < (SELECT COUNT(*) {{ mark("trip", "source_raw_id") }} AND mark.is_duplicate = 1)
        AND 0 = (
            SELECT COUNT(*) FROM {{ tables.clean }} AS clean
            WHERE clean.batch_id = @batch_id AND clean.raw_id = trip.source_raw_id)
    OPTION (RECOMPILE);

    UPDATE clean
    SET is_duplicate = COALESCE((SELECT mark.is_duplicate {{ mark("clean", "raw_id") }}), 0),
{% if contract.reversals %}
        is_reversed = COALESCE((SELECT mark.is_reversed {{ mark("clean", "raw_id") }}), 0),
{% endif %}
        duplicate_of = (SELECT mark.duplicate_of {{ mark("clean", "raw_id") }})
    FROM {{ tables.clean }} AS clean
    WHERE clean.batch_id = @batch_id AND (clean.is_duplicate = 1{{ " OR clean.is_reversed = 1" if contract.reversals }}
        OR 0 < (SELECT COUNT(*) {{ mark("clean", "raw_id") }}))
    OPTION (RECOMPILE);

    COMMIT TRANSACTION;
END;
