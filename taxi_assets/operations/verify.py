"""Holding the stored files and the tables against the ledger, and naming each repair."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.contracts.files import load_contracts
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError, first_line
from taxi_assets.files import remove, sha256_of
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import WITH_ROWS
from taxi_assets.months import bounds
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.base import REPAIR, Warehouse
from taxi_assets.warehouse.connect import open_ledger, open_warehouse
from taxi_assets.warehouse.reading import read_rows
from taxi_assets.warehouse.reconcile import discrepancies
from taxi_assets.warehouse.stage_files import harm_to
from taxi_assets.worker import working


@dataclass(frozen=True)
class Problem:
    fleet: str
    month: str | None
    what: str
    repair: str
    damaged: Path | None = None  # for the repair to remove


def verify_warehouse(
    settings: Settings, reporter: Reporter, only_fleet: str | None, only_months: Collection[str]
) -> tuple[int, list[Problem]]:
    """Returns how many months it verified, and what is wrong."""
    contracts, problems, verified = load_contracts(settings.contracts_dir), [], 0
    with (
        working(settings, reporter) as worker,
        closing(open_warehouse(worker, contracts)) as warehouse,
    ):
        warehouse.check_ledger()
        fleets = {batch.fleet for batch in warehouse.ledger.in_state(*WITH_ROWS)}
        for fleet in sorted(fleets if only_fleet is None else fleets & {only_fleet}):
            if fleet not in contracts:
                what = f"{fleet} has trips, but no contract to verify them by."
                problems.append(Problem(fleet, None, what, "set TAXIPIPELINE_CONTRACTS_DIR"))
                continue
            contract = contracts[fleet]
            months = {batch.month for batch in warehouse.ledger.in_state(*WITH_ROWS, fleet=fleet)}
            months = months & set(only_months) if only_months else months
            with worker.lock(f"core-{fleet}"):
                found = [p for p in _published(warehouse, contract) if p.month in (None, *months)]
            with reporter.progress(f"Verifying {fleet}", len(months), " months") as advance:
                for month in sorted(months):
                    with worker.lock(f"core-{fleet}"), worker.lock_month(fleet, month):
                        found += _files(settings, warehouse, contract, month)
                        # Damage explains a wrong count, and can fail any query of the table.
                        if not any(problem.repair == REPAIR for problem in found):
                            found += _rows(settings, warehouse, contract, month)
                    advance(1)
            verified += len(months)
            problems += found
    return verified, list({problem.what: problem for problem in problems}.values())


def clear_damage(settings: Settings, problems: Sequence[Problem]) -> list[tuple[str, str]]:
    """Remove the damaged files. Returns each fleet and month whose run makes them again."""
    months = set()
    with closing(open_ledger(settings)) as ledger:
        for problem in (problem for problem in problems if problem.repair == REPAIR):
            if problem.damaged:
                remove(problem.damaged)
            # Any month's run publishes the files that serve all months.
            newest = max(
                ledger.in_state(*WITH_ROWS, fleet=problem.fleet), key=lambda b: b.is_current
            )
            months.add((problem.fleet, problem.month or newest.month))
    return sorted(months)


def _published(warehouse: Warehouse, contract: Contract) -> Iterator[Problem]:
    for damage in warehouse.find_damage(contract):
        what = f"{damage.path} {damage.what}." if damage.path else f"{damage.month}: {damage.what}."
        yield Problem(contract.fleet, damage.month, what, damage.repair, damage.path)


def _files(
    settings: Settings, warehouse: Warehouse, contract: Contract, month: str
) -> Iterator[Problem]:
    ledger, files, fleet = warehouse.ledger, warehouse.files(contract), contract.fleet
    stored = [
        file
        for one in ledger.core_months(fleet=fleet, source_month=month)
        for file in one.mart_files
    ]
    for batch in ledger.in_state(*WITH_ROWS, fleet=fleet, source_month=month):
        kept = settings.bronze / str(ledger.import_of(batch).bronze_path)
        if not (kept.is_file() and sha256_of(kept) == batch.file_hash):
            state = "has changed" if kept.is_file() else "is missing"
            yield Problem(
                fleet,
                month,
                f"{fleet} {month}: the file of batch {batch.batch_id} in Bronze, {kept}, {state}.",
                f"restore it from a backup, or `taxi load` a copy of {batch.source_file_name}",
            )
        its_files = ledger.files_of(batch)
        if batch.is_current and warehouse.serves_stage_files and not its_files:
            yield Problem(
                fleet, month, f"{fleet} {month}: batch {batch.batch_id} has no files.", REPAIR
            )
        stored += its_files
    for file in stored:
        path = files.path(file)
        if (warehouse.serves_stage_files or path.exists()) and (harm := harm_to(path, file)):
            yield Problem(fleet, month, f"{fleet} {month}: {path} {harm}.", REPAIR, path)


def _rows(
    settings: Settings, warehouse: Warehouse, contract: Contract, month: str
) -> Iterator[Problem]:
    def problem(what: str, repair: str) -> Problem:
        return Problem(contract.fleet, month, f"{contract.fleet} {month}: {what}.", repair)

    ledger, batches = warehouse.ledger, warehouse.ledger.current(contract.fleet, month)
    for batch in batches:
        for what in discrepancies(warehouse, contract, batch):
            yield problem(f"batch {batch.batch_id}: {what}", f"`taxi reprocess {batch.batch_id}`")
    for one in ledger.core_months(fleet=contract.fleet, source_month=month):
        if one.mart_version != one.data_version:
            yield problem("the marts are behind core", REPAIR)
    loaded = {batch.month for batch in ledger.batches(fleet=contract.fleet, is_current=True)}
    try:
        for what, repair in _as_readers_see_it(settings, contract, month, batches, loaded):
            yield problem(what, repair)
    except TaxiError as error:
        what = f"{contract.tables['core']} cannot be read: {first_line(error)}"
        yield problem(what, "`taxi verify` for all months")


def _as_readers_see_it(
    settings: Settings, contract: Contract, month: str, batches: Sequence[Batch], loaded: set[str]
) -> Iterator[tuple[str, str]]:
    """Duplicates are sought where the month's batches have pickups."""
    core, pickup = contract.tables["core"], f'"{contract.roles.pickup}"'
    by_batch = (
        f"SELECT batch_id, COUNT(*) FROM {core} WHERE source_month = '{month}' GROUP BY batch_id"
    )
    for batch_id, count in read_rows(settings, by_batch):
        if batch_id not in {batch.batch_id for batch in batches}:
            what = f"{core} has {count:,} rows of batch {batch_id}, which is not current"
            yield what, f"DELETE FROM {core} WHERE batch_id = {batch_id}"
    if not contract.primary_key:
        return
    # A trip and its copy began in the same month, whichever files they came from.
    months = {month, *(other for batch in batches for other in batch.pickup_months)}
    during = " OR ".join(
        f"({pickup} >= '{first}' AND {pickup} < '{after}')"
        for first, after in map(bounds, sorted(months - loaded | {month}))
    )
    has_key = " OR ".join(f'"{name}" IS NOT NULL' for name in contract.no_key_without) or "1 = 1"
    key = ", ".join(f'"{name}"' for name in contract.key_columns)
    twice = (
        f"SELECT MAX(batch_id) AS batch_id FROM {core} WHERE ({during}) AND ({has_key}) "
        f"GROUP BY {key} HAVING COUNT(*) > 1"
    )
    for batch_id, count in read_rows(
        settings, f"SELECT batch_id, COUNT(*) FROM ({twice}) AS twice GROUP BY batch_id"
    ):
        yield f"{count:,} trips are in {core} more than once", f"`taxi reprocess {batch_id}`"
