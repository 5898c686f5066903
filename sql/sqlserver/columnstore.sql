{% import "sqlserver/parts.sql" as parts %}
{# Turns each core table that is not one yet into a clustered columnstore, partitioned by month. #}
-- Every boundary is made now, because a columnstore's partition can only be split while it is empty.
IF NOT EXISTS (SELECT 1 FROM sys.partition_functions WHERE name = 'taxi_months')
    CREATE PARTITION FUNCTION taxi_months (CHAR(7)) AS RANGE RIGHT FOR VALUES (
{% for year in months | batch(12) %}
        {{ year | map("literal") | join(", ") }}{{ "," if not loop.last }}
{% endfor %}
    );
IF NOT EXISTS (SELECT 1 FROM sys.partition_schemes WHERE name = 'taxi_months')
    CREATE PARTITION SCHEME taxi_months AS PARTITION taxi_months ALL TO ([PRIMARY]);
{% for table in tables %}
GO
IF NOT {{ parts.is_columnstore(table) }}
BEGIN
    SET XACT_ABORT ON;
    BEGIN TRANSACTION;
    DECLARE @drop_key NVARCHAR(400) = (
        SELECT N'ALTER TABLE {{ table }} DROP CONSTRAINT ' + QUOTENAME(name)
        FROM sys.key_constraints WHERE parent_object_id = OBJECT_ID('{{ table }}') AND type = 'PK');
    IF {{ parts.has_index(table, "IX_month") }}
        DROP INDEX IX_month ON {{ table }};
    EXEC (@drop_key);
    -- A columnstore takes its partitions from the clustered index that it replaces.
    CREATE CLUSTERED INDEX CX_trips ON {{ table }} (source_month) ON taxi_months (source_month);
    CREATE CLUSTERED COLUMNSTORE INDEX CX_trips ON {{ table }} WITH (DROP_EXISTING = ON) ON taxi_months (source_month);
    ALTER TABLE {{ table }} ADD PRIMARY KEY NONCLUSTERED (batch_id, source_raw_id)
        WITH (DATA_COMPRESSION = PAGE) ON [PRIMARY];
    COMMIT TRANSACTION;
END;
{% endfor %}
