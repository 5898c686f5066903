"""Alembic's entry point, for SQLite. The caller supplies the connection and commits."""

from alembic import context

from taxi_assets.ledger.version import VERSION_TABLE

connection = context.config.attributes["connection"]
context.configure(
    connection=connection,
    version_table=VERSION_TABLE,
    transactional_ddl=True,
)
context.run_migrations()
