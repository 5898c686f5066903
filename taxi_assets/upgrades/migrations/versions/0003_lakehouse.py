"""Record each month's changes, and the evidence for its verdict. See also embedded_0002.py."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mssql import DATETIME2

revision = "0003"
down_revision = "0002"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime().with_variant(DATETIME2(), "mssql")  # type: ignore[no-untyped-call]


def upgrade() -> None:
    ops = None if op.get_context().dialect.name == "sqlite" else "ops"
    op.add_column("CoreMonth", sa.Column("measured", sa.JSON), schema=ops)
    op.add_column("CoreMonth", sa.Column("acceptance", sa.JSON), schema=ops)
    op.create_table(
        "CoreChange",
        sa.Column("change_id", _ID, primary_key=True),
        sa.Column("fleet", sa.String(20), nullable=False),
        sa.Column("source_month", sa.String(7), nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("swap_id", sa.String(32), nullable=False),
        sa.Column("cause", sa.String(20), nullable=False),
        sa.Column("description", sa.Unicode(), nullable=False),
        sa.Column("trips_added", sa.BigInteger, nullable=False),
        sa.Column("trips_removed", sa.BigInteger, nullable=False),
        sa.Column("trips_changed", sa.BigInteger, nullable=False),
        sa.Column("changed_columns", sa.JSON, nullable=False),
        sa.Column("trips_before", sa.BigInteger, nullable=False),
        sa.Column("trips_after", sa.BigInteger, nullable=False),
        sa.Column("revenue_before", sa.Numeric(28, 2)),
        sa.Column("revenue_after", sa.Numeric(28, 2)),
        sa.Column("distance_before", sa.Numeric(28, 3)),
        sa.Column("distance_after", sa.Numeric(28, 3)),
        sa.Column("over_limit", sa.Unicode()),
        sa.Column("restored_version", sa.Integer),
        sa.Column("batches_entered", sa.JSON, nullable=False),
        sa.Column("batches_left", sa.JSON, nullable=False),
        sa.Column("data_version", sa.String(64), nullable=False),
        sa.Column("samples", sa.JSON, nullable=False),
        sa.Column("changed_at", _TIME, nullable=False),
        sa.Column("created_by", sa.Unicode(200), nullable=False),
        sa.Column("dagster_run_id", sa.String(36)),
        schema=ops,
        sqlite_autoincrement=True,
    )
    columns = ["fleet", "source_month", "version"]
    op.create_index("IX_CoreChange_version", "CoreChange", columns, unique=True, schema=ops)
