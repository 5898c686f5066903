"""The first format. Nothing creates it: a new ledger is made in the current one."""

revision = "0001"
down_revision = None
