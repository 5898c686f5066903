{% import "sqlserver/parts.sql" as parts %}
-- The objects that taxi-assets has made, each with a fingerprint of its definition.
IF OBJECT_ID('ops.DeployedObject') IS NULL
BEGIN
    SET XACT_ABORT ON;
    BEGIN TRANSACTION;
    CREATE TABLE ops.DeployedObject (
        name VARCHAR(200) NOT NULL PRIMARY KEY,
        fingerprint VARCHAR(64) NOT NULL,
        deployed_at DATETIME2(3) NOT NULL
    );
    -- An earlier release kept no such list.
    IF OBJECT_ID('ops.LedgerVersion') IS NOT NULL
        INSERT INTO ops.DeployedObject (name, fingerprint, deployed_at)
        SELECT name, '', SYSUTCDATETIME() FROM (VALUES
            {{ parts.marked(marks) | indent(12) }}
        ) AS objects (name, mark)
        WHERE mark = '' OR mark IN (SELECT name FROM ops.Deployment);
    COMMIT TRANSACTION;
END;
