"""A whole installation in a temporary folder, and short ways to use it."""

import os
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from functools import cache

import dagster as dg
import yaml
from click.testing import CliRunner

from taxi_assets import sql
from taxi_assets.cli.main import taxi
from taxi_assets.contracts.catalog import load_contracts, load_sources
from taxi_assets.defs.build import build_defs
from taxi_assets.defs.step import Step
from taxi_assets.operations.reading import read_records, read_rows
from taxi_assets.runtime.worker import working
from taxi_assets.settings import load_settings
from taxi_assets.stages.core.month import load_core
from taxi_assets.stages.core.unload import request_unload
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.from_source import extract_source
from taxi_assets.stages.intake.month_requests import receive_paths
from taxi_assets.stages.intake.refusals import abandon_dead_intakes
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.stages.landing import land_month
from taxi_assets.stages.marts import refresh_marts
from taxi_assets.stages.staging.month import stage_month
from taxi_assets.storage.files import path_as_text, shipped
from taxi_assets.warehouse.base import discrepancies
from taxi_assets.warehouse.connect import open_ledger, open_warehouse, run_query
from taxi_assets_tests.trips import write

TAXI = [sys.executable, "-m", "taxi_assets.cli.main"]


class Site:
    def __init__(self, root, monkeypatch):
        self.root, self._monkeypatch = root, monkeypatch
        self.data, self.tlc = root / "data", root / "tlc" / "trip-data"
        self.inbox = self.data / "input"
        self.tlc.mkdir(parents=True)
        monkeypatch.chdir(root)
        self.set(
            DATA_DIR=self.data, API_BASE_URL=self.tlc, HTTP_BACKOFF_SECONDS=0.01, PATIENCE_SECONDS=1
        )

    def set(self, **settings):
        for name, value in settings.items():
            self._monkeypatch.setenv(f"TAXIPIPELINE_{name}", str(value))

    @property
    def settings(self):
        return load_settings()

    @property
    def store(self):
        return self.settings.store

    def edit_contract(self, change, fleet="yellow"):
        path = self.root / "contracts" / f"{fleet}.yaml"
        source = path if path.exists() else shipped("contracts") / path.name
        fields = yaml.safe_load(source.read_text())
        fields.update(change) if isinstance(change, dict) else change(fields)
        write(path, yaml.safe_dump(fields, sort_keys=False))
        self.set(CONTRACTS_DIR=path.parent)
        self.taxi("db", "init")

    def file(self, name, content):
        return write(self.root / "files" / name, content)

    def publish(self, month, content, fleet="yellow"):
        return write(self.tlc / f"{fleet}_tripdata_{month}.parquet", content)

    # Loading

    @contextmanager
    def step(self):
        """What a Dagster step works with."""
        contracts = load_contracts(self.settings.contracts_dir)
        with (
            working(self.settings, run_id=str(uuid.uuid4())) as worker,
            closing(open_warehouse(worker, contracts)) as warehouse,
        ):
            yield Step(worker, warehouse, contracts)

    def load(self, name, content=None, **options):
        """The work of a load without Dagster, which is quicker. Returns intake's receipt."""
        path = name if content is None else self.file(name, content)
        with self.step() as step:
            (receipt,) = receive_paths(step.intake, [path_as_text(path)], Options(**options), None)
            finish(step, receipt.batches)
        return receipt

    def reprocess(self, *batch_ids, release=False, **options):
        """The work of `taxi reprocess`, or of `taxi quarantine release`, which must succeed."""
        with self.step() as step:
            batches = [*map(step.warehouse.ledger.batch, batch_ids)]
            receipts = reprocess(step.intake, batches, "", Options(**options), release=release)
            finish(step, new := [batch for receipt in receipts for batch in receipt.batches])
            failures = [step.warehouse.ledger.batch(batch.batch_id).failure for batch in new]
        assert not any(failures + [receipt.refusal for receipt in receipts])

    def unload(self, batch_id):
        """The work of `taxi unload`."""
        with self.step() as step:
            request_unload(step.warehouse.ledger, batch := step.warehouse.ledger.batch(batch_id))
            finish(step, [batch])

    def declare(self, name, **fields):
        """Write the contract of a source or an entity. A field that is None is left out."""
        fields = {name: value for name, value in fields.items() if value is not None}
        write(self.root / "contracts" / f"{name}.yaml", yaml.safe_dump(fields))
        self.set(CONTRACTS_DIR=self.root / "contracts")

    def extract(self, name, window=None):
        """The work of `taxi load --source` without Dagster. Returns intake's receipts."""
        source = load_sources(self.settings.contracts_dir)[name]
        with self.step() as step:
            abandon_dead_intakes(step.warehouse.ledger, step.worker)
            receipts = list(extract_source(step.intake, source, Options(), window))
            finish(step, step.warehouse.ledger.waiting())
        return receipts

    def taxi(self, *arguments, status=0):
        result = CliRunner().invoke(taxi, [str(part) for part in arguments], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def spawn(self, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen([*TAXI, *map(str, arguments)], env=os.environ, **options)

    def materialize(self, month, fleet="yellow", instance=None, only=None, **config):
        job = build_defs().resolve_job_def(f"load_{fleet}")
        run_config = {"ops": {f"{fleet}_landing": {"config": config}}} if config else {}
        return job.execute_in_process(
            run_config | {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            partition_key=month,
            instance=instance,
            asset_selection=only and [dg.AssetKey.from_user_string(key) for key in only],
            raise_on_error=False,
        )

    # Looking

    def sql(self, query):
        settings, name = self.settings, f"db{uuid.uuid4().hex}"
        contracts = load_contracts(settings.contracts_dir, try_rules=False)
        if settings.storage_url:  # a database takes a file system only once
            return read_rows(settings, query)
        with sql.another_connection(_duckdb()) as db:
            db.execute(f"ATTACH ':memory:' AS {name}; USE {name}")
            try:
                return run_query(db, settings, contracts, query).fetchall()
            finally:
                _duckdb().execute(f"DETACH {name}")

    def records(self, query):
        return read_records(self.settings, query)

    def one(self, query):
        ((value,),) = self.sql(query)
        return value

    def count(self, table="core.Trip"):
        return self.one(f"SELECT count(*) FROM {table}")

    def hashes(self):
        return sorted(bytes(value) for (value,) in self.sql("SELECT row_hash FROM core.Trip"))

    @contextmanager
    def ledger(self):
        ledger = open_ledger(self.settings)
        yield ledger
        ledger.close()

    def batches(self, **equal):
        with self.ledger() as ledger:
            return ledger.batches(**equal)

    def batch(self, batch_id):
        return self.batches(batch_id=batch_id)[0]

    def imports(self, **equal):
        with self.ledger() as ledger:
            return ledger.imports(**equal)

    def assert_reconciled(self):
        with self.step() as step:
            for batch in step.warehouse.ledger.batches(is_current=True):
                assert discrepancies(step.warehouse, step.contracts[batch.fleet], batch) == []


@cache
def _duckdb():
    """Opening a database takes longer than most queries of the tests do."""
    return sql.connect()


def finish(step, batches):
    """Take the months of these batches to core and the marts. Returns each month's movement."""
    movements = []
    for fleet, month in sorted({(batch.fleet, batch.month) for batch in batches if batch.fleet}):
        arguments = step.worker, step.warehouse, step.contracts[fleet], month
        with step.worker.locks.month(fleet, month):
            land_month(*arguments)
            stage_month(*arguments)
        movements.append(load_core(*arguments))
        refresh_marts(step.worker.locks, *arguments[1:])
    return movements


def checks(result):
    return {check.check_name: check for check in result.get_asset_check_evaluations()}


def failure(result):
    (event,) = result.get_step_failure_events()
    return event.event_specific_data.error.message
