{% import "sqlserver/parts.sql" as parts %}
{# Makes or changes one object, unless it is as defined. ALTER keeps what a DBA has granted or denied. #}
{% set schema, own_name = it.name.split(".") %}
-- {{ it.name }}
IF OBJECT_ID('{{ it.name }}') IS NULL OR NOT EXISTS (
    SELECT 1 FROM ops.DeployedObject WHERE name = '{{ it.name }}' AND fingerprint = '{{ it.fingerprint }}')
BEGIN
    SET XACT_ABORT ON;
    BEGIN TRANSACTION;
{% if it.kind == "TABLE" %}
    {{ it.text | indent }}
{% else %}
    DECLARE @definition NVARCHAR(MAX) = N{{ it.text | literal }};
{% if it.kind == "VIEW" %}
    {% filter indent %}{% include "sqlserver/without_alter_view.sql" %}{% endfilter %}

{% endif %}
    IF OBJECT_ID('{{ it.name }}') IS NOT NULL
        SET @definition = STUFF(@definition, CHARINDEX('CREATE {{ it.kind }}', @definition), 6, 'ALTER');
    EXEC (@definition);
{% if it.kind == "VIEW" %}
    IF @grants <> '' EXEC (@grants);
{% endif %}
{% endif %}
{% if it.comments %}
    {% filter indent %}{% include "sqlserver/comments.sql" %}{% endfilter %}

{% endif %}
    {{ parts.record(it.name, it.fingerprint) | indent }}
    COMMIT TRANSACTION;
END;
