{% import "sqlserver/parts.sql" as parts %}
{# Sets @foreign to the objects that have our names, and that neither the list nor an earlier release's mark covers. #}
{% set joined = "STRING_AGG(CAST(name AS VARCHAR(MAX)), ',')" %}
SET NOCOUNT ON;
DECLARE @listed VARCHAR(MAX), @marks VARCHAR(MAX), @foreign VARCHAR(MAX);
IF OBJECT_ID('ops.DeployedObject') IS NOT NULL
    SELECT @listed = CONCAT(',', {{ joined }}, ',') FROM ops.DeployedObject;
ELSE IF OBJECT_ID('ops.LedgerVersion') IS NOT NULL
    SELECT @marks = CONCAT(',,', {{ joined }}, ',') FROM ops.Deployment;
SELECT @foreign = {{ joined }} FROM (VALUES
    {{ parts.marked(marks) | indent }}
) AS objects (name, mark)
WHERE OBJECT_ID(name) IS NOT NULL
    AND COALESCE(CHARINDEX(',' + name + ',', @listed), CHARINDEX(',' + mark + ',', @marks), 0) = 0;
