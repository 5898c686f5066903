"""Bringing the ledger's tables up to date with Alembic, which is slow to import."""

import io
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from taxi_assets import sql
from taxi_assets.ledger.version import FORMAT_VERSION


def alembic_config() -> Config:
    config = Config()
    folder = str(Path(__file__).parent / "migrations")
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def upgrade(connection: sa.Connection) -> None:
    config = alembic_config()
    config.attributes["connection"] = connection
    command.upgrade(config, FORMAT_VERSION)


def upgrades_as_t_sql() -> list[tuple[str, str, list[str]]]:
    """Each migration after the first: the version that it needs, its own, and its statements."""
    upgrades = []
    for script in reversed(list(ScriptDirectory.from_config(alembic_config()).walk_revisions())):
        if script.down_revision:
            text = io.StringIO()
            options = {"as_sql": True, "output_buffer": text, "mssql_batch_separator": "GO"}
            with Operations.context(MigrationContext.configure(dialect_name="mssql", opts=options)):
                script.module.upgrade()
            statements = [part.strip() for part in text.getvalue().split("\nGO\n")]
            upgrades.append(
                (str(script.down_revision), script.revision, [*filter(None, statements)])
            )
    return upgrades


def upgrade_batches() -> list[str]:
    """For SQL Server. Each does nothing to a database that is past its migration."""
    return [
        sql.render("sqlserver/upgrade", old=old, new=new, statements=steps)
        for old, new, steps in upgrades_as_t_sql()
    ]
