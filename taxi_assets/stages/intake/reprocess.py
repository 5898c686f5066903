"""Taking a file in again from Bronze or quarantine, with no download. Each batch gets a child."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from taxi_assets.contracts.catalog import require_contract
from taxi_assets.contracts.differences import describe_changes
from taxi_assets.errors import Cause, Refusal, TaxiError, WrongCall
from taxi_assets.ledger.contracts import record_contract_in_use, recorded_contracts
from taxi_assets.ledger.records import Batch, ImportFile
from taxi_assets.ledger.states import BatchState, BatchStatus, FileState
from taxi_assets.ledger.store import Ledger
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt, origin_of
from taxi_assets.stages.intake.landing_folders import quarantine_path
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.storage.files import sha256_of
from taxi_assets.storage.objects import Place

# The judgements that a release from quarantine overrules; anything else must be mended first.
_WAIVABLE = (
    *(Cause.NAME, Cause.SCHEMA_DRIFT, Cause.CUT_SHORT, Cause.WRONG_MONTH, Cause.VOLUME),
    Cause.LARGE_CHANGE,
    Cause.LOOK_ALIKE,  # only together with --add or --replace
)


def reprocess(
    intake: Intake,
    batches: Iterable[Batch],
    reason: str,
    overrule: Options | None = None,
    *,
    release: bool = False,
    fleet: str | None = None,
) -> list[Receipt]:
    """The batches of a file that spans months are rebuilt in one reading."""
    by_file: dict[int | None, list[Batch]] = {}
    for batch in batches:
        by_file.setdefault(batch.import_file_id, []).append(batch)
    overrule = overrule or Options()
    if overrule.max_rows:
        raise WrongCall("A rebuild reads as many rows as before. Leave out `max_rows`.")
    if overrule.replace and len(by_file) > 1:
        raise WrongCall("--replace needs the batches of exactly one file.")
    for file in (intake.ledger.import_of(parents[0]) for parents in by_file.values()):
        if not file.fleet:
            overrule.refuse_for_entity(str(file.source_name))
    return [
        _read_again(intake, parents, reason, overrule, release, fleet)
        for parents in by_file.values()
    ]


def _read_again(
    intake: Intake,
    parents: Sequence[Batch],
    reason: str,
    overrule: Options,
    release: bool,
    fleet: str | None,
) -> Receipt:
    ledger, first = intake.ledger, parents[0]
    file = ledger.import_of(first)
    if first.state == BatchState.RECEIVED:
        raise TaxiError(f"Batch {first.batch_id} is still being read. Try again afterwards.")
    if first.rows or not file.fleet:  # a file that was never read may be another fleet's
        require_contract(file.fleet or file.source_name, intake.worker.settings.contracts_dir)
    if release and (successor := released_as(ledger, first)):
        return _finish_release(intake, file, ledger.import_of(successor), overrule, fleet)
    held = intake.folders.in_quarantine(file)
    mended = held if held and _was_mended(held, file) else None
    path = mended or intake.folders.kept_copy(file)
    if path is None:
        problem = f"Neither Bronze nor the quarantine holds the file of batch {first.batch_id}."
        refusal = Refusal(Cause.MISSING, problem, "Load the original file again.")
        return intake.record_absence(Arrival(Path(file.file_path), file.file_name), refusal)
    if first.rows and file.fleet:
        reason = f"{reason} {_what_changed(intake, first)}".strip()
    released = file if release else None
    own = [_options(ledger, parent, released).overruled_by(overrule) for parent in parents]
    is_same_file = bool(first.rows) and not mended
    as_before = is_same_file and own[0].has_the_clock_of(first)  # another can give other months
    arrival = Arrival(
        path,
        file.file_name,
        own[0].but(replace=overrule.replace) if first.rows else own[0],
        fleet=fleet or (file.fleet if first.rows or file.contract_columns else None),
        is_ours=True,
        origin=origin_of(file) | {"parent_batch_id": first.batch_id, "reprocess_reason": reason},
        expected_hash=file.file_hash if is_same_file else None,
        months=file.months if as_before else (),
        only_months=[parent.month for parent in parents] if as_before and file.fleet else (),
        parents=tuple(zip(parents, own, strict=True)),
    )
    ledger.move_file(file, FileState.REPROCESS_REQUESTED)
    receipt = intake.receive(arrival)
    _close_request(intake, parents, receipt)
    return receipt


def released_as(ledger: Ledger, batch: Batch) -> Batch | None:
    """The batch that took this one's file out of quarantine, if it is loaded or on its way."""
    if batch.state != BatchState.REFUSED or ledger.import_of(batch).quarantine_path:
        return None
    successor = _last_successor(ledger, batch)
    is_its_file = successor.arrival_id == batch.arrival_id or successor.file_hash == batch.file_hash
    return successor if is_its_file and (successor.is_waiting or successor.has_arrived) else None


def _finish_release(
    intake: Intake, held: ImportFile, file: ImportFile, overrule: Options, fleet: str | None
) -> Receipt:
    """A release that is repeated gives the file again, which finishes whatever a kill left."""
    intake.folders.leave_quarantine(held, quarantine_path(held))
    path = intake.folders.kept_copy(file) or Path(file.file_path)
    return intake.receive(
        Arrival(path, file.file_name, overrule, fleet or file.fleet or None, True, origin_of(file))
    )


def _was_mended(held: Place, file: ImportFile) -> bool:
    try:
        return sha256_of(held) != file.file_hash
    except OSError:
        return False


def _what_changed(intake: Intake, parent: Batch) -> str:
    """Tells the user, and returns the same for the record."""
    contract = intake.contracts[parent.fleet]
    record_contract_in_use(intake.ledger, contract)
    if parent.contract_hash == contract.hash:
        return ""
    before = recorded_contracts(intake.ledger, parent.fleet).get(parent.contract_hash)
    changes = describe_changes(before, contract) if before else "the earlier one is not on record"
    intake.worker.reporter.warn(
        f"{parent.source_file_name} (batch {parent.batch_id}) is rebuilt under another contract: "
        f"{changes}."
    )
    return f"(In the contract: {changes}.)"


def _options(ledger: Ledger, parent: Batch, released: ImportFile | None) -> Options:
    options = Options.of(parent).for_a_rebuild
    if released and released.cause in _WAIVABLE:
        options = options.but(waived=(*options.waived, Cause(released.cause)))
    if released and released.cause == Cause.VOLUME:  # its size is right, so what it removes is too
        options = options.but(waived=(*options.waived, Cause.LARGE_CHANGE))
    if parent.batch_status != BatchStatus.COMPLETED:
        if not ledger.batches(batch_id=options.replace, is_current=True):
            options = options.but(replace=None)  # it has gone since
        return options.but(rebuild=options.rebuild or parent.is_waiting)
    successor = _last_successor(ledger, parent)
    # Only --replace evicts a batch that is official or larger; a trial evicts no full load.
    is_evicted = (
        successor.is_current
        and successor.arrival_id != parent.arrival_id
        and not (successor.is_official or successor.rows > parent.rows or parent.is_partial)
    )
    return options.but(rebuild=True, replace=successor.batch_id if is_evicted else None)


def _last_successor(ledger: Ledger, batch: Batch) -> Batch:
    while batch.replaced_by_batch_id:
        batch = ledger.batch(batch.replaced_by_batch_id)
    return batch


def _close_request(intake: Intake, parents: Sequence[Batch], receipt: Receipt) -> None:
    """The quarantined copy goes only once its bytes have another home."""
    ledger = intake.ledger
    with ledger.transaction():
        for parent in map(ledger.lock_batch, parents):
            was_turned_away = parent.state in (BatchState.REFUSED, BatchState.ABANDONED)
            if receipt.is_kept and was_turned_away and not parent.replaced_by_batch_id:
                ledger.update_batch(parent.batch_id, replaced_by_batch_id=receipt.batch_id)
        file = ledger.lock_import(ledger.import_of(parents[0]))
        left = file.quarantine_path if receipt.is_kept else None
        if file.landing_status != FileState.REPROCESS_REQUESTED:
            return  # a parallel request has closed it
        if file.quarantine_path and not left:
            file = ledger.move_file(file, FileState.QUARANTINED)
        else:
            file = ledger.move_file(file, FileState.REPROCESSED, quarantine_path=None)
    if left:
        intake.folders.leave_quarantine(file, left)
    intake.folders.write_manifest(file)
