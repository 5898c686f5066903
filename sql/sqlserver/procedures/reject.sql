{% import "sqlserver/parts.sql" as parts %}
{{ parts.drop_procedure(name) }}
-- Moves the rows that break a rule to the rejected table, as the text that landed.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT
AS
BEGIN
    SET NOCOUNT ON;
    SET XACT_ABORT ON;
    BEGIN TRANSACTION;

    INSERT INTO {{ tables.rejected }} (batch_id, raw_id, source_line_number, source_month,
        rejection_rule, rejection_reason, {{ parts.names(contract.columns) }})
    SELECT @batch_id, invalid.raw_id, raw.source_line_number, invalid.source_month,
        SUBSTRING(invalid.reasons, 3, 4), SUBSTRING(invalid.reasons, 3, 4000), {{ parts.names(contract.columns, "raw.") }}
    FROM (
        SELECT raw_id, source_month, CONCAT(N'', N''
{% for code, rule in contract.rules.items() %}
            , CASE WHEN {{ rule.reject_when }} THEN N{{ ("; " ~ code ~ ": " ~ rule.reason) | literal }} END
{% endfor %}
        ) AS reasons
        FROM (
            SELECT *, {{ parts.milliseconds(contract) }} / 1000.0 AS duration_seconds
            FROM {{ tables.clean }}
            WHERE batch_id = @batch_id
        ) AS trip
        WHERE 1 = 0
{% for rule in contract.rules.values() %}
            OR ({{ rule.reject_when }})
{% endfor %}
    ) AS invalid
    LEFT JOIN {{ tables.raw }} AS raw ON raw.batch_id = @batch_id AND raw.raw_id = invalid.raw_id;

    DELETE clean FROM {{ tables.clean }} AS clean
    WHERE clean.batch_id = @batch_id AND 0 < (
        SELECT COUNT(*) FROM {{ tables.rejected }} AS rejected
        WHERE rejected.batch_id = @batch_id AND rejected.raw_id = clean.raw_id);

    COMMIT TRANSACTION;
END;
