"""Taking in the files that wait in the inbox."""

from collections.abc import Callable

from taxi_assets.sources.inbox import Found, arrivals_in, has_arrived, remove_from_inbox
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.receive import Intake


def receive_from_inbox(
    intake: Intake, is_wanted: Callable[[Found], bool], options: Options, fleet: str | None = None
) -> list[Receipt]:
    receipts, settings, reporter = [], intake.worker.settings, intake.worker.reporter
    for found in filter(is_wanted, arrivals_in(settings.inbox, settings)):
        with intake.worker.lock("inbox"):  # or two loads would both take it
            if not has_arrived(found):
                if found.path.exists():
                    reporter.warn(f"{found.name} is still being written; it stays in the inbox.")
                continue
            receipts.append(intake.receive(Arrival.of(found, options, fleet)))
            is_done_with = receipts[-1].is_kept and not options.max_rows
            if is_done_with and not remove_from_inbox(found, settings.inbox):
                reporter.warn(
                    f"{found.name} stays in the inbox, since it has changed or cannot be removed. "
                    "Close any program that has it open; the same bytes are never loaded twice."
                )
    return receipts
