"""All that knows an earlier format. The packages below this one open only the current format.

Commands, resources and the Python functions come here first, so the slow imports are late.
"""

from taxi_assets.ledger.version import FORMAT_VERSION, ledger_path, sqlite_version
from taxi_assets.settings import Settings
from taxi_assets.upgrades.traces import is_unfinished, refuse_while_loading


def upgraded(settings: Settings) -> Settings:
    """The same settings, once their warehouse can be opened. A server waits for `taxi db init`."""
    if not settings.connection_string:
        upgrade_embedded(settings)
    return settings


def upgrade_embedded(settings: Settings) -> None:
    ledger = ledger_path(settings.data_dir)
    if sqlite_version(ledger) not in (None, FORMAT_VERSION) or is_unfinished(ledger.parent):
        from taxi_assets.upgrades.embedded import upgrade_data_folder

        upgrade_data_folder(settings.embedded)


def begin_server_upgrade(settings: Settings) -> list[str]:
    """The batches of T-SQL that upgrade its ledger."""
    from taxi_assets.upgrades.schema import upgrade_batches

    refuse_while_loading(settings.data_dir)
    return upgrade_batches()
