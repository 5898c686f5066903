"""Bringing the ledger's tables up to date with Alembic."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from taxi_assets.ledger.tables import metadata
from taxi_assets.ledger.version import FORMAT_VERSION, VERSION_TABLE

if TYPE_CHECKING:
    from alembic.config import Config


version_table = sa.Table(
    VERSION_TABLE,
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), primary_key=True),
    schema="ops",
)


def ledger_schema(connection: sa.Connection, name: str) -> str | None:
    """SQLite has no schemas, and the table names are distinct without them."""
    return None if connection.dialect.name == "sqlite" else name


def stored_version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE, ledger_schema(connection, "ops")):
        return None
    return connection.scalar(version_table.select())


def alembic_config() -> "Config":
    from alembic.config import Config  # slow to import, and rarely needed

    config = Config()
    folder = str(Path(__file__).parent / "migrations")
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def upgrade(connection: sa.Connection) -> None:
    if stored_version(connection) is None:
        _create(connection)
        return
    from alembic import command

    config = alembic_config()
    config.attributes["connection"] = connection
    command.upgrade(config, FORMAT_VERSION)


def upgrades_as_t_sql() -> list[tuple[str, str, list[str]]]:
    """Each migration after the first: the version that it needs, its own, and its statements."""
    from alembic.migration import MigrationContext
    from alembic.operations import Operations
    from alembic.script import ScriptDirectory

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


def _create(connection: sa.Connection) -> None:
    """A new ledger skips the migrations, which a test shows to give the same tables."""
    metadata.create_all(connection, checkfirst=False)
    version_table.create(connection)
    connection.execute(version_table.insert().values(version_num=FORMAT_VERSION))
