{% import "sqlserver/parts.sql" as parts %}
{# Only the script makes the roles. A right that a DBA takes away stays away until this list changes. #}
IF DATABASE_PRINCIPAL_ID('taxi_loader') IS NOT NULL AND DATABASE_PRINCIPAL_ID('taxi_reader') IS NOT NULL
    AND NOT EXISTS (SELECT 1 FROM ops.DeployedObject WHERE name = 'grants' AND fingerprint = '{{ fingerprint }}')
BEGIN
    SET XACT_ABORT ON;
    BEGIN TRANSACTION;
{% for statement in statements %}
    {{ statement }};
{% endfor %}
    {{ parts.record("grants", fingerprint) | indent }}
    COMMIT TRANSACTION;
END;
