"""Give each batch a state, and record what each stage stored, core's months and the contracts.

Plain statements only, since `taxi db script` prints them for a DBA.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mssql import DATETIME2

revision = "0002"
down_revision = "0001"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime().with_variant(DATETIME2(), "mssql")  # type: ignore[no-untyped-call]


def upgrade() -> None:
    ops = None if op.get_context().dialect.name == "sqlite" else "ops"
    batches = "ops.BatchControl" if ops else "BatchControl"
    op.drop_column("BatchControl", "revision", schema=ops)
    op.add_column("BatchControl", sa.Column("state", sa.String(20)), schema=ops)
    op.add_column("BatchControl", sa.Column("arrival_id", _ID), schema=ops)
    op.execute(
        f"""UPDATE {batches} SET state = CASE
            WHEN is_current = 1 THEN 'current'
            WHEN batch_status = 'COMPLETED' AND unloaded_at IS NOT NULL THEN 'unloaded'
            WHEN batch_status = 'COMPLETED' THEN 'replaced'
            WHEN failure = 'refused' THEN 'refused'
            WHEN total_rows_read IS NULL AND failure IS NULL THEN 'received'
            WHEN total_rows_read IS NULL THEN 'abandoned'
            WHEN replaced_by_batch_id IS NOT NULL OR unloaded_at IS NOT NULL THEN 'dropped'
            WHEN failure = 'superseded' THEN 'dropped'
            WHEN failure = 'blocked' THEN 'blocked'
            ELSE 'accepted'
        END, arrival_id = COALESCE((
            SELECT MIN(same.import_file_id) FROM {batches} AS same
            WHERE same.file_hash = BatchControl.file_hash AND same.fleet = BatchControl.fleet
        ), import_file_id)"""
    )
    # An interrupted batch is staged again, which would count these findings a second time.
    op.execute(
        f"""DELETE FROM {"ops.DataQualityIssue" if ops else "DataQualityIssue"}
        WHERE rule_name NOT IN ('unknown_column', 'unusual_volume')
            AND batch_id IN (SELECT batch_id FROM {batches} WHERE state = 'accepted')"""
    )
    op.create_table(
        "StageOutput",
        sa.Column("batch_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("stage", sa.String(10), primary_key=True),
        sa.Column("files", sa.JSON, nullable=False),
        sa.Column("facts", sa.JSON, nullable=False),
        schema=ops,
    )
    op.create_table(
        "CoreMonth",
        sa.Column("fleet", sa.String(20), primary_key=True),
        sa.Column("source_month", sa.String(7), primary_key=True),
        sa.Column("trips", sa.BigInteger, nullable=False),
        sa.Column("data_version", sa.String(64), nullable=False),
        sa.Column("reported_version", sa.String(64)),
        sa.Column("mart_version", sa.String(64)),
        sa.Column("mart_files", sa.JSON, nullable=False),
        schema=ops,
    )
    op.create_table(
        "ContractVersion",
        sa.Column("version_id", _ID, primary_key=True),
        sa.Column("fleet", sa.String(20), nullable=False),
        sa.Column("contract_hash", sa.String(64), nullable=False),
        sa.Column("content", sa.JSON, nullable=False),
        sa.Column("recorded_at", _TIME, nullable=False),
        schema=ops,
        sqlite_autoincrement=True,
    )
