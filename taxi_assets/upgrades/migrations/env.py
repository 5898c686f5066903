"""Alembic's entry point. The caller supplies the connection and commits."""

from alembic import context

from taxi_assets.ledger.version import VERSION_TABLE
from taxi_assets.upgrades.schema import ledger_schema

connection = context.config.attributes["connection"]
context.configure(
    connection=connection,
    version_table=VERSION_TABLE,
    version_table_schema=ledger_schema(connection, "ops"),
    transactional_ddl=True,
)
context.run_migrations()
