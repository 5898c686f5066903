"""The ledger's tables, for all three databases. A change here needs a migration."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from taxi_assets.ledger.version import VERSION_TABLE

metadata = sa.MetaData()


class _PreciseTime(sa.types.UserDefinedType[datetime]):
    """DATETIME2, without the time it takes to import SQL Server's dialect."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "DATETIME2"


_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_TIME = sa.DateTime().with_variant(_PreciseTime(), "mssql")
_LONG_TEXT = sa.Unicode()
_JSON = sa.JSON(none_as_null=True)


def _key(name: str) -> sa.Column[int]:
    return sa.Column(name, _ID, primary_key=True)


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    schema, name = name.split(".")
    return sa.Table(name, metadata, *parts, schema=schema, sqlite_autoincrement=True)


batches = _table(
    "ops.BatchControl",
    _key("batch_id"),
    _required("batch_guid", sa.String(36)),
    _required("source_file_name", sa.Unicode(400)),
    _required("fleet", sa.String(20)),
    sa.Column("source_month", sa.String(7)),
    _required("batch_status", sa.String(20)),
    _required("started_at", _TIME),
    sa.Column("finished_at", _TIME),
    sa.Column("total_rows_read", sa.BigInteger),
    sa.Column("total_rows_landed", sa.BigInteger),
    sa.Column("total_rows_cleaned", sa.BigInteger),
    sa.Column("total_rows_rejected", sa.BigInteger),
    sa.Column("total_rows_duplicate", sa.BigInteger),
    sa.Column("total_rows_loaded", sa.BigInteger),
    sa.Column("error_message", _LONG_TEXT),
    _required("created_by", sa.Unicode(200)),
    sa.Column("dagster_run_id", sa.String(36)),
    _required("contract_hash", sa.String(64)),
    sa.Column("replaced_by_batch_id", _ID),
    sa.Column("parent_batch_id", _ID),
    sa.Column("import_file_id", _ID),
    sa.Column("file_hash", sa.String(64)),
    _required("is_current", sa.Boolean),
    _required("is_official", sa.Boolean),
    _required("is_partial", sa.Boolean),
    sa.Column("failure", sa.String(20)),
    sa.Column("unloaded_at", _TIME),
    _required("options", _JSON),
    _required("pickup_months", _JSON),
    # The tables from which SQL Server has dropped the rows that Bronze can rebuild.
    sa.Column("rows_cleared", sa.String(20)),
    sa.Column("worker_id", sa.String(32)),
    sa.Column("state", sa.String(20)),
    # The import_file_id under which its file first came. A rebuild keeps it.
    sa.Column("arrival_id", _ID),
    sa.Index("IX_BatchControl_month", "fleet", "source_month"),
    sa.Index("IX_BatchControl_guid", "batch_guid", unique=True),
    sa.Index("IX_BatchControl_file_hash", "file_hash"),
)

steps = _table(
    "ops.ExecutionLog",
    _key("log_id"),
    _required("batch_id", _ID),
    _required("step_name", sa.String(30)),
    _required("step_status", sa.String(20)),
    sa.Column("rows_affected", sa.BigInteger),
    sa.Column("message", _LONG_TEXT),
    _required("started_at", _TIME),
    _required("finished_at", _TIME),
    sa.Index("IX_ExecutionLog_batch", "batch_id"),
)

errors = _table(
    "ops.ExecutionError",
    _key("error_id"),
    _required("batch_id", _ID),
    _required("step_name", sa.String(30)),
    _required("error_message", _LONG_TEXT),
    _required("occurred_at", _TIME),
    sa.Column("error_number", sa.Integer),
    sa.Index("IX_ExecutionError_batch", "batch_id"),
)

findings = _table(
    "ops.DataQualityIssue",
    _key("issue_id"),
    _required("batch_id", _ID),
    _required("table_name", sa.String(100)),
    sa.Column("column_name", sa.Unicode(400)),
    _required("rule_name", sa.String(70)),
    _required("severity", sa.String(10)),
    _required("issue_description", _LONG_TEXT),
    _required("affected_rows", sa.BigInteger),
    _required("detected_at", _TIME),
    sa.Column("details", _JSON),
    sa.Index("IX_DataQualityIssue_batch", "batch_id"),
)

imports = _table(
    "landing.ImportFile",
    _key("import_file_id"),
    _required("batch_id", _ID),
    _required("file_name", sa.Unicode(400)),
    _required("file_path", _LONG_TEXT),
    sa.Column("file_size_bytes", sa.BigInteger),
    sa.Column("file_hash", sa.String(64)),
    sa.Column("row_count", sa.BigInteger),
    _required("imported_at", _TIME),
    _required("landing_status", sa.String(20)),
    sa.Column("cause", sa.String(20)),
    sa.Column("message", _LONG_TEXT),
    _required("fleet", sa.String(20)),
    sa.Column("named_month", sa.String(7)),
    _required("months", _JSON),
    _required("source_system", sa.String(60)),
    _required("domain", sa.String(60)),
    _required("entity", sa.String(60)),
    _required("source_type", sa.String(20)),
    _required("load_type", sa.String(20)),
    _required("trigger_type", sa.String(20)),
    _required("execution_id", sa.String(36)),
    sa.Column("source_name", sa.String(60)),  # of an API or a database source
    sa.Column("etag", sa.Unicode(400)),
    _required("source_details", _JSON),
    sa.Column("schema_hash", sa.String(64)),
    _required("contract_columns", _JSON),
    # The path below both landing/ and quarantine/technical/ that is this file's.
    _required("folder", sa.Unicode(400)),
    # These three are relative to the data folder or to Bronze, so that both can move.
    sa.Column("landing_path", sa.Unicode(1000)),
    sa.Column("bronze_path", sa.Unicode(1000)),
    sa.Column("quarantine_path", sa.Unicode(1000)),
    _required("error_count", sa.BigInteger),
    _required("warning_count", sa.Integer),
    sa.Column("watermark_start", sa.Unicode(100)),
    sa.Column("watermark_end", sa.Unicode(100)),
    sa.Column("finished_at", _TIME),
    sa.Column("duration_seconds", sa.Double),
    _required("created_by", sa.Unicode(200)),
    sa.Column("reprocess_reason", _LONG_TEXT),
    sa.Column("parent_batch_id", _ID),
    sa.Index("IX_ImportFile_month", "fleet", "named_month"),
)

moves = _table(
    "landing.ImportFileHistory",
    _key("move_id"),
    _required("import_file_id", _ID),
    _required("landing_status", sa.String(20)),
    _required("moved_at", _TIME),
    sa.Index("IX_ImportFileHistory_file", "import_file_id"),
)

stage_outputs = _table(
    "ops.StageOutput",
    sa.Column("batch_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("stage", sa.String(10), primary_key=True),
    _required("files", _JSON),
    _required("facts", _JSON),
)

core_months = _table(
    "ops.CoreMonth",
    sa.Column("fleet", sa.String(20), primary_key=True),
    sa.Column("source_month", sa.String(7), primary_key=True),
    _required("trips", sa.BigInteger),
    _required("data_version", sa.String(64)),
    sa.Column("reported_version", sa.String(64)),
    sa.Column("mart_version", sa.String(64)),
    _required("mart_files", _JSON),
    sa.Column("measured", _JSON),
    sa.Column("acceptance", _JSON),
)

core_changes = _table(
    "ops.CoreChange",
    _key("change_id"),
    _required("fleet", sa.String(20)),
    _required("source_month", sa.String(7)),
    _required("version", sa.Integer),
    _required("swap_id", sa.String(32)),  # the months that changed in one commit share it
    _required("cause", sa.String(20)),
    _required("description", _LONG_TEXT),
    _required("trips_added", sa.BigInteger),
    _required("trips_removed", sa.BigInteger),
    _required("trips_changed", sa.BigInteger),
    _required("changed_columns", _JSON),
    _required("trips_before", sa.BigInteger),
    _required("trips_after", sa.BigInteger),
    sa.Column("revenue_before", sa.Numeric(28, 2)),
    sa.Column("revenue_after", sa.Numeric(28, 2)),
    sa.Column("distance_before", sa.Numeric(28, 3)),
    sa.Column("distance_after", sa.Numeric(28, 3)),
    sa.Column("over_limit", _LONG_TEXT),
    sa.Column("restored_version", sa.Integer),
    _required("batches_entered", _JSON),
    _required("batches_left", _JSON),
    _required("data_version", sa.String(64)),
    _required("samples", _JSON),
    _required("changed_at", _TIME),
    _required("created_by", sa.Unicode(200)),
    sa.Column("dagster_run_id", sa.String(36)),
    sa.Index("IX_CoreChange_version", "fleet", "source_month", "version", unique=True),
)

contract_versions = _table(
    "ops.ContractVersion",
    _key("version_id"),
    _required("fleet", sa.String(20)),
    _required("contract_hash", sa.String(64)),
    _required("content", _JSON),
    _required("recorded_at", _TIME),
)

# Alembic's, and so not in `metadata`.
version_table = sa.Table(
    VERSION_TABLE,
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), primary_key=True),
    schema="ops",
)

_control = sa.select(
    *imports.c["batch_id", "execution_id", "source_system", "domain", "entity"],
    *imports.c["source_type", "load_type"],
    imports.c.landing_status.label("status"),
    *imports.c["landing_path", "quarantine_path", "file_name", "file_hash", "schema_hash"],
    imports.c.row_count.label("record_count"),
    *imports.c["error_count", "warning_count", "watermark_start", "watermark_end"],
    imports.c.imported_at.label("started_at"),
    *imports.c["finished_at", "duration_seconds", "created_by"],
    sa.case((imports.c.parent_batch_id.is_(None), 0), else_=1).label("reprocess_flag"),
    *imports.c["reprocess_reason", "parent_batch_id"],
)

_in_core = batches.c.is_current == sa.true()
_month = batches.c["fleet", "source_month"]
_read = (
    sa.select(*_month, sa.func.sum(batches.c.total_rows_read).label("rows_read"))
    .where(_in_core)
    .group_by(*_month)
    .subquery("months")
)
_rule_month = (
    sa.select(
        *_month,
        findings.c.rule_name,
        sa.func.sum(findings.c.affected_rows).label("rows_breaking"),
        _read.c.rows_read,
    )
    .join_from(batches, findings, findings.c.batch_id == batches.c.batch_id)
    .join(_read, sa.and_(*(column == _read.c[column.name] for column in _month)))
    # Rules and flags have details, and a flag is only a warning.
    .where(_in_core, findings.c.details.is_not(None), findings.c.severity == "ERROR")
    .group_by(*_month, findings.c.rule_name, _read.c.rows_read)
)

RULE_MART = "mart.RuleMonth"
views: dict[str, sa.Select[*tuple[Any, ...]]] = {
    "ops.control_ingestion_batches": _control,
    RULE_MART: _rule_month,
}
