"""Going back to an earlier version of a month: its files come back from Bronze, in one swap."""

from dataclasses import dataclass

from taxi_assets.contracts.differences import describe_changes
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.changes import Change, ChangeCause, batches_at, changes
from taxi_assets.ledger.contracts import recorded_contracts
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.store import Ledger
from taxi_assets.stages.core.unload import request_unload
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.storage.files import sha256_of


@dataclass(frozen=True)
class Rollback:
    version: int
    bring_back: list[Batch]
    take_out: list[Batch]

    @property
    def is_done(self) -> bool:
        return not (self.bring_back or self.take_out)


def plan_rollback(ledger: Ledger, contract: Contract, month: str, version: int | None) -> Rollback:
    """By default to the version before. After a rollback, that is the one that it restored."""
    history = changes(ledger, fleet=contract.fleet, source_month=month)
    place = f"{contract.fleet} {month}"
    if not history:
        raise TaxiError(
            f"{place} has no change on record, so there is no version to go back to. `taxi status` "
            "lists the months, and --fleet chooses another fleet."
        )
    first = 0 if history[0].batches_left or history[0].trips_before else 1
    version = _version_before(history) if version is None else version
    if not first <= version <= history[-1].version:
        known = f"versions {first} to {history[-1].version}"
        if first == history[-1].version:
            known = "only one version"
        raise TaxiError(
            f"{place} has {known}, which `taxi diff {month} --fleet {contract.fleet}` lists. To "
            f"take the month out, run `taxi unload {month} --fleet {contract.fleet}`."
        )
    then = [b for b in batches_at(ledger, contract.fleet, month, version) if b.month == month]
    now = ledger.current(contract.fleet, month)
    has_the_same_files = {*map(_as_loaded, then)} == {*map(_as_loaded, now)}
    if has_the_same_files:
        _refuse_if_another_month_changed_it(place, history, version)
    if has_the_same_files and _built_with(then) - {contract.hash}:
        if _built_with(then) != _built_with(now) and history[-1].restored_version != version:
            raise _needs_the_earlier_contract(ledger, contract, place, version, then)
        return Rollback(version, [], [])
    # A file that would stay, but is out of date, comes back with the others.
    up_to_date = {_as_loaded(batch) for batch in now if batch.contract_hash == contract.hash}
    staying = up_to_date.intersection(map(_as_loaded, then))
    bring_back, take_out = (
        [b for b in side if _as_loaded(b) not in staying] for side in (then, now)
    )
    return Rollback(version, bring_back, take_out)


def request_rollback(intake: Intake, contract: Contract, month: str, version: int) -> None:
    """The caller holds the month's lock. The month's core step makes the swap."""
    ledger = intake.ledger
    plan = plan_rollback(ledger, contract, month, version)
    for batch in plan.bring_back:
        copy = intake.folders.kept_copy(ledger.import_of(batch))
        if not (copy and sha256_of(copy) == batch.file_hash):
            raise TaxiError(
                f"Version {version} needs {batch.source_file_name} (batch {batch.batch_id}), which "
                "Bronze no longer has as it was. Nothing was changed. Restore it from a backup."
            )
    if plan.bring_back:
        # Past the gate, or only some of the files might come back.
        options = Options(
            past_gate=True, restores=version, takes_out=tuple(b.batch_id for b in plan.take_out)
        )
        reprocess(intake, plan.bring_back, f"Rolled back to version {version}.", options)
        return
    with ledger.transaction():
        for batch in plan.take_out:
            options = Options.of(batch).but(rolled_back_to=version)
            request_unload(ledger, ledger.update_batch(batch.batch_id, options=options.record))


def _version_before(history: list[Change]) -> int:
    """It passes over rebuilds that changed no trip, and changes that other months made."""
    for change in reversed(history):
        if change.restored_version is not None:
            return change.restored_version
        if change.alters_trips and (change.batches_entered or change.batches_left):
            return change.version - 1
    return history[0].version - 1


def _refuse_if_another_month_changed_it(place: str, history: list[Change], version: int) -> None:
    since = [change for change in history if change.version > version and change.alters_trips]
    then = next((change.data_version for change in history if change.version == version), None)
    if since and since[-1].cause == ChangeCause.OTHER_MONTH and then != history[-1].data_version:
        raise TaxiError(
            f"{place} has the files of version {version}, but another month has changed it. "
            f"{since[-1].description} Nothing was changed. Roll that month back, or unload that "
            "batch."
        )


def _as_loaded(batch: Batch) -> tuple[object, ...]:
    """What two batches share if they give the same rows under the same contract."""
    options = Options.of(batch)
    return batch.arrival_id, batch.file_hash, options.max_rows, options.times == "utc", options.add


def _built_with(batches: list[Batch]) -> set[str]:
    return {batch.contract_hash for batch in batches}


def _needs_the_earlier_contract(
    ledger: Ledger, contract: Contract, place: str, version: int, then: list[Batch]
) -> TaxiError:
    (other, *_) = _built_with(then) - {contract.hash}
    earlier = recorded_contracts(ledger, contract.fleet).get(other)
    edit = f" ({describe_changes(earlier, contract)})" if earlier else ""
    return TaxiError(
        f"Version {version} of {place} has the same files, and differs only by its contract{edit}. "
        "Nothing was changed. Put the contract back, and run this again."
    )
