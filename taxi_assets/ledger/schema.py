"""Bringing the ledger's tables up to date with Alembic."""

from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from taxi_assets.ledger.version import FORMAT_VERSION, VERSION_TABLE

if TYPE_CHECKING:
    from alembic.config import Config


def ledger_schema(connection: sa.Connection, name: str) -> str | None:
    """SQLite has no schemas, and the table names are distinct without them."""
    return None if connection.dialect.name == "sqlite" else name


def stored_version(connection: sa.Connection) -> str | None:
    schema = ledger_schema(connection, "ops")
    if not sa.inspect(connection).has_table(VERSION_TABLE, schema):
        return None
    table = sa.table(VERSION_TABLE, sa.column("version_num", sa.String), schema=schema)
    return connection.scalar(sa.select(table))


def alembic_config() -> "Config":
    from alembic.config import Config  # slow to import, and rarely needed

    config = Config()
    folder = str(Path(__file__).parent / "migrations")
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def upgrade(connection: sa.Connection) -> None:
    from alembic import command

    config = alembic_config()
    config.attributes["connection"] = connection
    command.upgrade(config, FORMAT_VERSION)
