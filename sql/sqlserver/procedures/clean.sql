{% import "sqlserver/parts.sql" as parts %}
{% macro key_text(names) %}
{% for column in names %}
{% if contract.columns[column].kind == "time" %}
            LEFT(CAST([{{ column }}] AS VARCHAR(23)), 19) + '.'
                + RIGHT(CAST(1000 + DATEPART(MILLISECOND, [{{ column }}]) AS VARCHAR(4)), 3)
{%- else %}
            CAST([{{ column }}] AS VARCHAR(255))
{%- endif %}{{ ", '|',\n" if not loop.last }}
{%- endfor %}
{% endmacro %}
{% set ms = parts.milliseconds(contract) %}
{% set extra = contract.primary_key_when_present %}
{{ parts.drop_procedure(name) }}
-- Adds duration and hash to the rows that the reader has typed. Parsing is not done here: TRY_CAST
-- would turn '1.0' into NULL and an empty string into 0. The hash is over VARCHAR, not UTF-16.
CREATE PROCEDURE {{ name }}
    @batch_id BIGINT
AS
BEGIN
    SET NOCOUNT ON;
    UPDATE {{ tables.clean }}
    SET trip_duration_minutes = CAST(({{ ms }}
            + CASE WHEN [{{ contract.roles.dropoff }}] < [{{ contract.roles.pickup }}] THEN -300 ELSE 300 END
        ) / 600 AS DECIMAL(14, 0)) * 0.01,
{% if not contract.primary_key %}
        row_hash = NULL
{% else %}
        row_hash = {% if contract.no_key_without %}CASE WHEN [{{ contract.no_key_without | join("] IS NOT NULL OR [") }}] IS NOT NULL THEN {% endif %}HASHBYTES('SHA2_256', CAST(CONCAT(
{{ key_text(contract.primary_key) }},
{% if extra %}
            CASE WHEN [{{ extra | join("] IS NULL AND [") }}] IS NULL THEN '' ELSE CONCAT('|',
{{ key_text(extra) }}) END
{% else %}
            ''
{% endif %}
        ) AS VARCHAR(8000))){{ " END" if contract.no_key_without }}
{% endif %}
    WHERE batch_id = @batch_id;
END;
