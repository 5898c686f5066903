"""The *ledger*: the tables that record every file, batch, step, error and quality finding."""
