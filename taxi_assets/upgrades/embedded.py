"""Upgrading a data folder. After a kill at any point, the next command simply goes on."""

import os
from contextlib import closing, suppress

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.sqlite import sqlite_ledger
from taxi_assets.ledger.store import Ledger
from taxi_assets.ledger.version import FORMAT_VERSION, ledger_path, sqlite_version
from taxi_assets.runtime.locks import exclusive, living_workers
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.runtime.worker import working
from taxi_assets.settings import Settings
from taxi_assets.stages.fleet_months import refresh_fleet_months
from taxi_assets.upgrades import embedded_0001, embedded_0002, schema
from taxi_assets.upgrades.traces import (
    SMALL_TABLE_FILES,
    is_unfinished,
    refuse_while_loading,
    trip_files,
)
from taxi_assets.warehouse.delta.folder import WarehouseFolder
from taxi_assets.warehouse.delta.opening import missing_ledger, refuse_older_ledger
from taxi_assets.warehouse.delta.store import Lakehouse
from taxi_assets.warehouse.small_tables import FLEET_MONTHS
from taxi_assets.warehouse.stage_files import Damaged


class _WarningReporter(Reporter):
    """Any command can set off the upgrade, and with no logging set up only warnings are shown."""

    info = Reporter.warn


def upgrade_data_folder(settings: Settings) -> None:
    folder, path = WarehouseFolder(settings), ledger_path(settings.data_dir)
    if not sqlite_version(path):
        if trip_files(path.parent):
            raise missing_ledger(folder)
        return
    with closing(sqlite_ledger(path)) as ledger:
        refuse_older_ledger(folder, ledger, trip_files(path.parent))
        if not os.access(path.parent, os.W_OK):
            raise TaxiError(
                f"{folder.path} has an earlier format, and you cannot write there. Have its owner "
                "run `taxi status`, which upgrades it."
            )
        reporter = _WarningReporter()
        with exclusive(
            settings.data_dir, "ledger-upgrade", lambda: reporter.warn("Waiting for the upgrade.")
        ):
            if sqlite_version(path) != FORMAT_VERSION or is_unfinished(path.parent):
                _upgrade(settings, ledger, reporter)


def _upgrade(settings: Settings, ledger: Ledger, reporter: Reporter) -> None:
    path, contracts = ledger_path(settings.data_dir), load_contracts(settings.contracts_dir)
    if (version := sqlite_version(path)) != FORMAT_VERSION:
        refuse_while_loading(settings.data_dir)
        (path.parent / SMALL_TABLE_FILES[FLEET_MONTHS.name]).touch()  # which marks it as unfinished
        reporter.warn(f"Upgrading {path.parent} to format {FORMAT_VERSION}.")
    with working(settings, reporter) as worker:
        warehouse = Lakehouse(worker, ledger, contracts)
        with ledger.transaction() as connection:
            if version == "0001":
                query = "SELECT batch_id, revision FROM BatchControl"
                revisions = {row[0]: row[1] for row in connection.exec_driver_sql(query)}
                schema.upgrade(connection)
                embedded_0001.convert(worker, warehouse, contracts, revisions)
            else:
                schema.upgrade(connection)
        embedded_0002.convert_tables(worker, warehouse)
        embedded_0001.remove_old_files(worker, warehouse, contracts)
        with suppress(Damaged):  # `taxi verify --repair` then gives the months their verdicts
            refresh_fleet_months(worker.locks, warehouse)
        warehouse.write_views()
        embedded_0002.remove_old_files(worker)
        living_workers(settings.data_dir)  # which clears what a killed upgrade left in scratch
