"""Create the ledger."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mssql import DATETIME2

from taxi_assets.upgrades.schema import ledger_schema

revision = "0001"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime().with_variant(DATETIME2(), "mssql")  # type: ignore[no-untyped-call]


def upgrade() -> None:
    ops, landing = (ledger_schema(op.get_bind(), name) for name in ("ops", "landing"))
    op.create_table(
        "BatchControl",
        sa.Column("batch_id", _ID, primary_key=True),
        sa.Column("batch_guid", sa.String(36), nullable=False),
        sa.Column("source_file_name", sa.Unicode(400), nullable=False),
        sa.Column("fleet", sa.String(20), nullable=False),
        sa.Column("source_month", sa.String(7)),
        sa.Column("batch_status", sa.String(20), nullable=False),
        sa.Column("started_at", _TIME, nullable=False),
        sa.Column("finished_at", _TIME),
        sa.Column("total_rows_read", sa.BigInteger),
        sa.Column("total_rows_landed", sa.BigInteger),
        sa.Column("total_rows_cleaned", sa.BigInteger),
        sa.Column("total_rows_rejected", sa.BigInteger),
        sa.Column("total_rows_duplicate", sa.BigInteger),
        sa.Column("total_rows_loaded", sa.BigInteger),
        sa.Column("error_message", sa.Unicode()),
        sa.Column("created_by", sa.Unicode(200), nullable=False),
        sa.Column("dagster_run_id", sa.String(36)),
        sa.Column("contract_hash", sa.String(64), nullable=False),
        sa.Column("replaced_by_batch_id", _ID),
        sa.Column("parent_batch_id", _ID),
        sa.Column("import_file_id", _ID),
        sa.Column("file_hash", sa.String(64)),
        sa.Column("is_current", sa.Boolean, nullable=False),
        sa.Column("is_official", sa.Boolean, nullable=False),
        sa.Column("is_partial", sa.Boolean, nullable=False),
        sa.Column("failure", sa.String(20)),
        sa.Column("unloaded_at", _TIME),
        sa.Column("options", sa.JSON, nullable=False),
        sa.Column("pickup_months", sa.JSON, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("rows_cleared", sa.String(20)),
        sa.Column("worker_id", sa.String(32)),
        schema=ops,
        sqlite_autoincrement=True,
    )
    op.create_index("IX_BatchControl_file_hash", "BatchControl", ["file_hash"], schema=ops)
    op.create_index("IX_BatchControl_guid", "BatchControl", ["batch_guid"], schema=ops, unique=True)
    op.create_index("IX_BatchControl_month", "BatchControl", ["fleet", "source_month"], schema=ops)
    op.create_table(
        "ExecutionLog",
        sa.Column("log_id", _ID, primary_key=True),
        sa.Column("batch_id", _ID, nullable=False),
        sa.Column("step_name", sa.String(30), nullable=False),
        sa.Column("step_status", sa.String(20), nullable=False),
        sa.Column("rows_affected", sa.BigInteger),
        sa.Column("message", sa.Unicode()),
        sa.Column("started_at", _TIME, nullable=False),
        sa.Column("finished_at", _TIME, nullable=False),
        schema=ops,
        sqlite_autoincrement=True,
    )
    op.create_index("IX_ExecutionLog_batch", "ExecutionLog", ["batch_id"], schema=ops)
    op.create_table(
        "ExecutionError",
        sa.Column("error_id", _ID, primary_key=True),
        sa.Column("batch_id", _ID, nullable=False),
        sa.Column("step_name", sa.String(30), nullable=False),
        sa.Column("error_message", sa.Unicode(), nullable=False),
        sa.Column("occurred_at", _TIME, nullable=False),
        sa.Column("error_number", sa.Integer),
        schema=ops,
        sqlite_autoincrement=True,
    )
    op.create_index("IX_ExecutionError_batch", "ExecutionError", ["batch_id"], schema=ops)
    op.create_table(
        "DataQualityIssue",
        sa.Column("issue_id", _ID, primary_key=True),
        sa.Column("batch_id", _ID, nullable=False),
        sa.Column("table_name", sa.String(100), nullable=False),
        sa.Column("column_name", sa.Unicode(400)),
        sa.Column("rule_name", sa.String(70), nullable=False),
        sa.Column("severity", sa.String(10), nullable=False),
        sa.Column("issue_description", sa.Unicode(), nullable=False),
        sa.Column("affected_rows", sa.BigInteger, nullable=False),
        sa.Column("detected_at", _TIME, nullable=False),
        sa.Column("details", sa.JSON),
        schema=ops,
        sqlite_autoincrement=True,
    )
    op.create_index("IX_DataQualityIssue_batch", "DataQualityIssue", ["batch_id"], schema=ops)
    op.create_table(
        "ImportFile",
        sa.Column("import_file_id", _ID, primary_key=True),
        sa.Column("batch_id", _ID, nullable=False),
        sa.Column("file_name", sa.Unicode(400), nullable=False),
        sa.Column("file_path", sa.Unicode(), nullable=False),
        sa.Column("file_size_bytes", sa.BigInteger),
        sa.Column("file_hash", sa.String(64)),
        sa.Column("row_count", sa.BigInteger),
        sa.Column("imported_at", _TIME, nullable=False),
        sa.Column("landing_status", sa.String(20), nullable=False),
        sa.Column("cause", sa.String(20)),
        sa.Column("message", sa.Unicode()),
        sa.Column("fleet", sa.String(20), nullable=False),
        sa.Column("named_month", sa.String(7)),
        sa.Column("months", sa.JSON, nullable=False),
        sa.Column("source_system", sa.String(60), nullable=False),
        sa.Column("domain", sa.String(60), nullable=False),
        sa.Column("entity", sa.String(60), nullable=False),
        sa.Column("source_type", sa.String(20), nullable=False),
        sa.Column("load_type", sa.String(20), nullable=False),
        sa.Column("trigger_type", sa.String(20), nullable=False),
        sa.Column("execution_id", sa.String(36), nullable=False),
        sa.Column("source_name", sa.String(60)),
        sa.Column("etag", sa.Unicode(400)),
        sa.Column("source_details", sa.JSON, nullable=False),
        sa.Column("schema_hash", sa.String(64)),
        sa.Column("contract_columns", sa.JSON, nullable=False),
        sa.Column("folder", sa.Unicode(400), nullable=False),
        sa.Column("landing_path", sa.Unicode(1000)),
        sa.Column("bronze_path", sa.Unicode(1000)),
        sa.Column("quarantine_path", sa.Unicode(1000)),
        sa.Column("error_count", sa.BigInteger, nullable=False),
        sa.Column("warning_count", sa.Integer, nullable=False),
        sa.Column("watermark_start", sa.Unicode(100)),
        sa.Column("watermark_end", sa.Unicode(100)),
        sa.Column("finished_at", _TIME),
        sa.Column("duration_seconds", sa.Double),
        sa.Column("created_by", sa.Unicode(200), nullable=False),
        sa.Column("reprocess_reason", sa.Unicode()),
        sa.Column("parent_batch_id", _ID),
        schema=landing,
        sqlite_autoincrement=True,
    )
    op.create_index("IX_ImportFile_month", "ImportFile", ["fleet", "named_month"], schema=landing)
    op.create_table(
        "ImportFileHistory",
        sa.Column("move_id", _ID, primary_key=True),
        sa.Column("import_file_id", _ID, nullable=False),
        sa.Column("landing_status", sa.String(20), nullable=False),
        sa.Column("moved_at", _TIME, nullable=False),
        schema=landing,
        sqlite_autoincrement=True,
    )
    op.create_index(
        "IX_ImportFileHistory_file", "ImportFileHistory", ["import_file_id"], schema=landing
    )
