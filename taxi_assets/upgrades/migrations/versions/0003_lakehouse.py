"""The ledger's tables stay as they are. The Delta tables change: see embedded_0002.py."""

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    pass
