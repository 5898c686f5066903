{% import "sqlserver/parts.sql" as parts %}
{% set pickup = "[" ~ contract.roles.pickup ~ "]" %}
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
    BEGIN TRANSACTION;

    UPDATE {{ tables.clean }} SET is_duplicate = 0 WHERE batch_id = @batch_id AND is_duplicate = 1;

    -- Set aside first, so that no plan can number the batch's rows again for each of them.
    DECLARE @repeats TABLE (raw_id BIGINT PRIMARY KEY);
    INSERT INTO @repeats (raw_id)
    SELECT raw_id
    FROM (
        SELECT raw_id, ROW_NUMBER() OVER (PARTITION BY row_hash ORDER BY raw_id) AS copy_number
        FROM {{ tables.clean }}
        WHERE batch_id = @batch_id
    ) AS copies
    WHERE copy_number > 1
    OPTION (RECOMPILE);

    UPDATE clean SET is_duplicate = 1
    FROM {{ tables.clean }} AS clean
    WHERE clean.batch_id = @batch_id
        AND 0 < (SELECT COUNT(*) FROM @repeats AS repeats WHERE repeats.raw_id = clean.raw_id)
    OPTION (RECOMPILE);

    -- The month's own trips meet one range of core's index, and each stray is looked up by itself,
    -- so the cost does not grow with the history. A count, where EXISTS would let statistics that
    -- know nothing of a new batch pair every row with every other.
{% for strays in (false, true) %}
    UPDATE clean SET is_duplicate = 1
    FROM {{ tables.clean }} AS clean
    WHERE clean.batch_id = @batch_id
        AND {{ "NOT " if strays }}(clean.{{ pickup }} >= @month_start AND clean.{{ pickup }} < @month_end)
        AND 0 < (
            SELECT COUNT(*) FROM {{ tables.core }} AS trip
            WHERE trip.{{ pickup }} = clean.{{ pickup }} AND trip.row_hash = clean.row_hash
    {% if not strays %}
                AND trip.{{ pickup }} >= @month_start AND trip.{{ pickup }} < @month_end
    {% endif %}
                AND trip.batch_id <> @batch_id
                AND trip.batch_id NOT IN ({{ parts.ids("@leaving") }})
        ) OPTION (RECOMPILE);

{% endfor %}
    COMMIT TRANSACTION;
{% endif %}
END;
