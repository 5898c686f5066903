"""SQL Server as the warehouse. Imported only when a connection string is set."""
