"""Alembic's entry point. The caller supplies the connection and commits."""

from alembic import context

from taxi_assets.ledger.schema import ledger_schema
from taxi_assets.ledger.version import VERSION_TABLE

connection = context.config.attributes["connection"]
context.configure(
    connection=connection,
    version_table=VERSION_TABLE,
    version_table_schema=ledger_schema(connection, "ops"),
    transactional_ddl=True,
)
context.run_migrations()
