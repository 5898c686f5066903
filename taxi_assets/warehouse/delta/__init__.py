"""The warehouse that needs no set-up: Parquet files, Delta tables and a SQLite ledger."""
