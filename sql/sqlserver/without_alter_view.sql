DECLARE @grants NVARCHAR(MAX) = '';
IF OBJECT_ID('{{ it.name }}') IS NOT NULL AND CHARINDEX('Babelfish', @@VERSION) > 0  -- it has no ALTER VIEW
BEGIN
    CREATE TABLE #granted (db SYSNAME, owner SYSNAME, name SYSNAME, grantor SYSNAME, grantee SYSNAME, privilege SYSNAME, onward VARCHAR(3));
    INSERT INTO #granted EXEC sp_table_privileges '{{ own_name }}', '{{ schema }}';
    SELECT @grants = STRING_AGG('GRANT ' + privilege + ' ON {{ schema }}.[{{ own_name }}] TO ' + QUOTENAME(grantee), '; ')
    FROM #granted WHERE grantee <> grantor;
    DROP TABLE #granted;
    DROP VIEW {{ schema }}.[{{ own_name }}];
END;
