"""Building batches again from Bronze or quarantine, with no download."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch, BatchStatus, Failure, ImportFile, State
from taxi_assets.ledger.store import Ledger
from taxi_assets.loading.arrival import Arrival, Options, Receipt, origin_of
from taxi_assets.loading.intake import receive
from taxi_assets.loading.pipeline import Pipeline

# The judgements that a release from quarantine overrules; anything else must be mended first.
_WAIVABLE = (Cause.NAME, Cause.SCHEMA_DRIFT, Cause.CUT_SHORT, Cause.WRONG_MONTH, Cause.VOLUME)


@dataclass(frozen=True)
class Selection:
    """Each part that is given narrows the choice."""

    files: Sequence[str] = ()
    months: Sequence[str] = ()
    ingested: tuple[date, date] | None = None
    status: str | None = None
    source: str | None = None
    domain: str | None = None
    entity: str | None = None
    fleet: str | None = None
    stale: bool = False


def select(pipeline: Pipeline, selection: Selection) -> list[Batch]:
    """Never a batch that was replaced or unloaded: only naming its id brings one of those back."""
    ledger = pipeline.ledger
    files = {file.import_file_id: file for file in ledger.imports()}

    def chosen(batch: Batch, file: ImportFile) -> bool:
        contract = pipeline.contracts.get(batch.fleet)
        names = [Path(name).name.lower() for name in selection.files]
        name, ingested = file.file_name.lower(), selection.ingested
        return bool(
            contract
            # A failed file comes back only when asked for by status or by name.
            and (batch.is_current or ((selection.status or names) and _can_be_retried(batch, file)))
            and (not names or name in names or any(fnmatch(name, pattern) for pattern in names))
            and (not selection.months or batch.source_month in selection.months)
            and (not ingested or ingested[0] <= file.imported_at.date() <= ingested[1])
            and selection.status in (None, batch.batch_status, file.landing_status)
            and selection.source in (None, file.source_system, file.source_name)
            and selection.domain in (None, file.domain)
            and selection.entity in (None, file.entity)
            and selection.fleet in (None, batch.fleet)
            and (not selection.stale or batch.contract_hash != contract.hash)
        )

    live = ledger.batches(replaced_by_batch_id=None, unloaded_at=None)
    return [batch for batch in live if chosen(batch, files[batch.import_file_id or 0])]


def _can_be_retried(batch: Batch, file: ImportFile) -> bool:
    kept = file.quarantine_path or (file.bronze_path and batch.failure != Failure.REFUSED)
    return (
        batch.batch_status == BatchStatus.FAILED
        and batch.failure != Failure.SUPERSEDED
        and bool(kept)
    )


def by_file(batches: Iterable[Batch]) -> list[list[Batch]]:
    """The batches of a file that spans months are rebuilt in one reading."""
    groups: dict[int | None, list[Batch]] = {}
    for batch in batches:
        groups.setdefault(batch.import_file_id, []).append(batch)
    return list(groups.values())


def reprocess(
    pipeline: Pipeline,
    parents: Sequence[Batch],
    reason: str,
    overrule: Options | None = None,
    *,
    release: bool = False,
) -> Receipt:
    """Read one file again, for some of its batches."""
    ledger, file = pipeline.ledger, pipeline.ledger.import_of(parents[0])
    if waiting := [parent for parent in parents if parent.is_open]:
        return Receipt(file.file_name, [parent for parent in waiting if parent.rows])
    path = pipeline.zone.kept_copy(file)
    if path is None:
        problem = (
            f"Neither Bronze nor the quarantine holds the file of batch {parents[0].batch_id}."
        )
        refusal = Refusal(Cause.MISSING, problem, "Load the original file again.")
        return Receipt(file.file_name, refusal=refusal)
    changes = overrule.record if overrule else {}
    own = [_options(ledger, parent, file if release else None).but(**changes) for parent in parents]
    arrival = Arrival(
        path,
        file.file_name,
        own[0].but(replace=None) if parents[0].rows else own[0],
        fleet=file.fleet if parents[0].rows or file.contract_columns else None,
        is_ours=True,
        origin=origin_of(file)
        | {"parent_batch_id": parents[0].batch_id, "reprocess_reason": reason},
        # A file in quarantine may have been mended there, but Bronze never changes.
        expected_hash=file.file_hash if parents[0].rows else None,
        months=file.months,
        only_months=[parent.month for parent in parents if parent.rows],
        parents=tuple(zip(parents, own, strict=True)),
    )
    ledger.move(file, State.REPROCESS_REQUESTED)
    receipt = receive(pipeline, arrival)
    _close_request(pipeline, file, parents, receipt)
    return receipt


def _options(ledger: Ledger, parent: Batch, released: ImportFile | None) -> Options:
    options = Options.of(parent).but(expected_to_replace=())
    if released and released.cause in _WAIVABLE:
        options = options.but(waived=(*options.waived, Cause(released.cause)))
    if parent.batch_status != BatchStatus.COMPLETED:
        return options
    successor = parent
    while successor.replaced_by_batch_id:
        successor = ledger.batch(successor.replaced_by_batch_id)
    # A trial never takes the place of the full load that followed it.
    takes_over = successor.is_current and (successor.is_partial or not parent.is_partial)
    return options.but(rebuild=True, replace=successor.batch_id if takes_over else None)


def _close_request(
    pipeline: Pipeline, file: ImportFile, parents: Sequence[Batch], receipt: Receipt
) -> None:
    ledger = pipeline.ledger
    # The bytes have a new home unless the request itself was at fault.
    moved_on = not receipt.refusal or receipt.refusal.cause != Cause.BAD_REQUEST
    left = file.quarantine_path if moved_on else None
    with ledger.transaction():
        for parent in parents:
            failed = ledger.batch(parent.batch_id)
            retried = moved_on or parent.failure == Failure.INTERRUPTED
            if failed.failure and retried and not failed.replaced_by_batch_id:
                ledger.update_batch(parent.batch_id, replaced_by_batch_id=receipt.batch_id)
        still_held = file.quarantine_path and not moved_on
        file = ledger.import_of(parents[0])
        if file.landing_status == State.REPROCESS_REQUESTED:  # else a parallel request closed it
            file = ledger.move(
                file,
                State.QUARANTINED if still_held else State.REPROCESSED,
                quarantine_path=file.quarantine_path if still_held else None,
            )
    if left:
        pipeline.zone.remove_folder(left)
    pipeline.zone.write_manifest(file)
