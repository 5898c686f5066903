-- With snapshot reads, a reader neither waits for a load nor sees half of one.
IF EXISTS (SELECT 1 FROM sys.databases WHERE name = N{{ database | literal }} AND is_read_committed_snapshot_on = 0)
    EXEC (N{{ ("ALTER DATABASE " ~ (database | bracket) ~ " SET READ_COMMITTED_SNAPSHOT ON WITH NO_WAIT") | literal }});
