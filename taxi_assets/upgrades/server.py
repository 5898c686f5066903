"""What an upgrade of SQL Server needs beyond its T-SQL."""

from contextlib import closing

import sqlalchemy as sa

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.runtime.worker import working
from taxi_assets.settings import Settings
from taxi_assets.stages.fleet_months import refresh_fleet_months
from taxi_assets.warehouse.connect import open_ledger, open_warehouse
from taxi_assets.warehouse.small_tables import FLEET_MONTHS


def judge_upgraded_months(settings: Settings, reporter: Reporter) -> None:
    """Format 0002 had no verdicts. This goes by the rows, since a DBA's script may have run."""
    unjudged = sa.text(f"SELECT TOP (1) 1 FROM {FLEET_MONTHS.name} WHERE verdict IS NULL")
    with closing(open_ledger(settings)) as ledger:
        if not ledger.select(unjudged):
            return
    try:
        with (
            working(settings, reporter) as worker,
            closing(open_warehouse(worker, load_contracts(settings.contracts_dir))) as warehouse,
        ):
            refresh_fleet_months(worker.locks, warehouse)
    except TaxiError as error:  # such as when another data folder is the loader
        reporter.warn(f"{FLEET_MONTHS.name} gets its verdicts with the next load. {error}")
