import sqlalchemy as sa
from alembic import command
from alembic.script import ScriptDirectory

from taxi_assets.ledger.sqlite import create_ledger, sqlite_ledger
from taxi_assets.ledger.tables import version_table
from taxi_assets.ledger.version import FORMAT_VERSION, VERSION_TABLE
from taxi_assets.upgrades.schema import alembic_config


def definitions(connection):
    """Without spaces, which SQLite lays out otherwise for a column that is added later."""
    query = f"SELECT sql FROM sqlite_master WHERE tbl_name <> '{VERSION_TABLE}' AND sql IS NOT NULL"
    return sorted("".join(text.split()) for text in connection.scalars(sa.text(query)))


def test_migrations_give_the_tables_of_a_new_ledger(tmp_path):
    """Fails when the tables change without a migration, which would strand existing ledgers."""
    create_ledger(tmp_path / "ledger.sqlite")
    config, fresh = alembic_config(), sqlite_ledger(tmp_path / "ledger.sqlite")
    empty = sa.create_engine("sqlite://", execution_options=fresh.engine.get_execution_options())
    with empty.begin() as migrated, fresh.transaction() as new:
        config.attributes["connection"] = migrated

        command.upgrade(config, "head")

        assert definitions(migrated) == definitions(new)
        assert {one.scalar(version_table.select()) for one in (migrated, new)} == {FORMAT_VERSION}
    assert ScriptDirectory.from_config(config).get_current_head() == FORMAT_VERSION
    fresh.close()
