"""What a step or a command works with: locks, scratch space, DuckDB and reports of progress."""
