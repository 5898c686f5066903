"""Taking in the files that wait in the inbox.

A file is removed only when the system shows that nothing is writing it. Any other stays where its
writer can finish it, and the ledger notes which version of it was taken.
"""

from collections.abc import Callable

from taxi_assets.ledger.store import Ledger
from taxi_assets.settings import Settings
from taxi_assets.sources.inbox import (
    Found,
    arrivals_in,
    has_arrived,
    is_closed,
    relative_name,
    remove_from_inbox,
)
from taxi_assets.stages.intake.arrival import Options, Receipt
from taxi_assets.stages.intake.first_parts import receive_whole
from taxi_assets.stages.intake.receive import Intake

_TAKEN = "taken_from_inbox"  # in the source_details of an arrival that stayed there


def waiting_in_inbox(ledger: Ledger, settings: Settings) -> list[Found]:
    """All that is still to be taken, or that was taken and can now be removed."""
    return [
        found
        for found in arrivals_in(settings.inbox, settings)
        if is_closed(found) or not _was_taken(ledger, found, settings)
    ]


def receive_from_inbox(
    intake: Intake, is_wanted: Callable[[Found], bool], options: Options, fleet: str | None = None
) -> list[Receipt]:
    receipts, settings = [], intake.worker.settings
    for found in filter(is_wanted, waiting_in_inbox(intake.ledger, settings)):
        with intake.worker.locks.named("inbox"):  # or two loads would both take it
            if _was_taken(intake.ledger, found, settings):
                if not settings.is_a_rehearsal:
                    remove_from_inbox(found)
            elif has_arrived(found):
                receipts.append(_take(intake, found, options, fleet))
            elif any(path.exists() for path in found.files):
                intake.worker.reporter.warn(
                    f"{found.name} is still being written; it stays in the inbox."
                )
    return receipts


def _take(intake: Intake, found: Found, options: Options, fleet: str | None) -> Receipt:
    ledger, worker = intake.ledger, intake.worker
    receipt = receive_whole(intake, found, options, fleet)
    if not receipt.is_kept or options.max_rows or worker.settings.is_a_rehearsal:
        return receipt
    if remove_from_inbox(found):
        return receipt
    file = ledger.imports(file_name=found.name, execution_id=worker.run_id or worker.id, last=1)[0]
    taken = {_TAKEN: _name_and_version(found, worker.settings)}
    ledger.move_file(file, source_details=file.source_details | taken)
    why = "it cannot be removed" if is_closed(found) else "it may still be being written"
    worker.reporter.warn(
        f"{found.name} stays in the inbox, since {why}. It is taken again only if it changes. "
        "Delete it once its sender has finished."
    )
    return receipt


def _was_taken(ledger: Ledger, found: Found, settings: Settings) -> bool:
    as_it_is = _name_and_version(found, settings)
    return any(
        file.source_details.get(_TAKEN) == as_it_is for file in ledger.imports(file_name=found.name)
    )


def _name_and_version(found: Found, settings: Settings) -> list[str]:
    return [relative_name(found.path, settings.inbox), found.version]
