"""Create the ledger."""

from alembic import op

from taxi_assets.ledger.tables import metadata

revision = "0001"
down_revision = None


def upgrade() -> None:
    metadata.create_all(op.get_bind())
