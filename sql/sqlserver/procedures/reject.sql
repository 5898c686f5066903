{% import "sqlserver/parts.sql" as parts %}
{% set invalid_rows %}
FROM {{ tables.clean }} AS trip
CROSS APPLY (SELECT {{ parts.milliseconds(contract) }} / 1000.0 AS duration_seconds) AS timed
WHERE trip.batch_id = @batch_id AND (1 = 0
{% for rule in contract.rules.values() %}
    OR ({{ rule.reject_when }})
{% endfor %}
)
{%- endset %}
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
        {{ invalid_rows | indent(8) }}
    ) AS invalid
    -- One lookup for each. Statistics know nothing of a new batch, so a join could scan it for each.
    OUTER APPLY (
        SELECT TOP (1) * FROM {{ tables.raw }} AS landed
        WHERE landed.batch_id = @batch_id AND landed.raw_id = invalid.raw_id
    ) AS raw;

    DELETE trip
    {{ invalid_rows | indent(4) }};

    COMMIT TRANSACTION;
END;
