"""Opening the embedded warehouse's ledger, which must be its own and of this format."""

from taxi_assets.errors import TaxiError
from taxi_assets.ledger.sqlite import create_ledger, empty_ledger, sqlite_ledger
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.version import FORMAT_VERSION, ledger_path, sqlite_version
from taxi_assets.runtime.locks import exclusive
from taxi_assets.settings import Settings
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.ledger_guard import missing_ledger, refuse_older_ledger


def read_ledger(settings: Settings) -> Ledger:
    """Where nothing has been loaded yet, an empty one."""
    return _existing_ledger(settings) or empty_ledger()


def open_ledger_to_write(settings: Settings) -> Ledger:
    while not (ledger := _existing_ledger(settings)):
        with exclusive(settings.data_dir, "ledger-upgrade"):
            if not sqlite_version(ledger_path(settings.data_dir)):
                create_ledger(ledger_path(settings.data_dir))
    return ledger


def _existing_ledger(settings: Settings) -> Ledger | None:
    folder, path = WarehouseFolder.of(settings.data_dir), ledger_path(settings.data_dir)
    # In this order, a first load that begins meanwhile cannot pass for trips without a ledger.
    has_data = folder.has_data
    version = sqlite_version(path)
    if not version:
        if has_data:
            raise missing_ledger(folder)
        return None
    if version != FORMAT_VERSION:
        raise TaxiError(f"{folder.path} has format {version}. Run `taxi status` to upgrade it.")
    ledger = sqlite_ledger(path)
    try:
        refuse_older_ledger(folder, ledger)
    except BaseException:
        ledger.close()
        raise
    return ledger
