"""What a run can ask of intake: files by their paths, the inbox, the TLC, or batches again."""

from collections.abc import Sequence
from dataclasses import replace

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import TaxiError
from taxi_assets.ledger.month_state import read_month
from taxi_assets.ledger.problems import Kind, can_be_forced
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.store import Ledger
from taxi_assets.readers.naming import named_fleet, named_month
from taxi_assets.sources.inbox import Found, arrivals_in, relative_name
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.stages.intake.arrival import Arrival, Options, Receipt
from taxi_assets.stages.intake.from_inbox import receive_from_inbox
from taxi_assets.stages.intake.from_tlc import receive_from_tlc
from taxi_assets.stages.intake.receive import Intake
from taxi_assets.storage.files import path_from_text


def receive_paths(
    intake: Intake,
    paths: Sequence[str],
    options: Options,
    fleet: str | None,
    entity: str | None = None,
) -> list[Receipt]:
    """Each is a file or one folder of parts, as `path_as_text` spells it. None is touched."""
    receipts = []
    with intake.worker.reporter.progress("Taking files in", len(paths), " files") as advance:
        for path in map(path_from_text, paths):
            inside = arrivals_in(path, intake.worker.settings) if path.is_dir() else []
            found = next((one for one in inside if one.path == path), None)
            file = Arrival(path, relative_name(path, path.parent), options, fleet)
            arrival = Arrival.of(found, options, fleet) if found else file
            origin = {"source_name": entity} if entity else {}
            receipts.append(intake.receive(replace(arrival, origin=origin)))
            advance(1)
    return receipts


def receive_for_month(
    intake: Intake,
    tlc: Tlc | None,
    contract: Contract,
    month: str,
    options: Options,
    inbox_files: Sequence[str] | None,
) -> list[Receipt]:
    """What waits in the inbox and, unless that has the official file, what is new at the TLC."""

    def is_wanted(found: Found) -> bool:
        name = relative_name(found.path, intake.worker.settings.inbox)
        return (
            (inbox_files is None or name in inbox_files)
            and named_fleet(found.name, intake.contracts) in (None, contract.fleet)
            and named_month(found.name) in (None, month)
            and not (found.refusal or intake.entity_of(Arrival(found.path, found.name)))
        )

    receipts = receive_from_inbox(intake, is_wanted, options)
    batches = [batch for receipt in receipts for batch in receipt.batches]
    if tlc and not any(
        b.is_official and (b.fleet, b.month) == (contract.fleet, month) for b in batches
    ):
        receipts.append(receive_from_tlc(intake, tlc, contract, month, options))
    return receipts


def still_blocked(ledger: Ledger, contract: Contract, month: str) -> list[Batch]:
    """The month's batches that the gate keeps out, and that no later file has made good."""
    problems = read_month(ledger, contract, month).problems
    return [problem.batch for problem in problems if problem.kind == Kind.BLOCKED]


def to_force(ledger: Ledger, contract: Contract, month: str) -> list[Batch]:
    """Those that are blocked, or held for their large change, and are not being tried again."""
    state = read_month(ledger, contract, month)
    waiting = {batch.arrival_id for batch in state.batches if batch.is_waiting}
    return [
        one.batch
        for one in state.kept_out
        if can_be_forced(ledger, one) and one.batch.arrival_id not in waiting
    ]


def batches_to_rebuild(ledger: Ledger, contract: Contract, month: str) -> list[Batch]:
    """One for each of the month's files that is in core or blocked."""
    batches = [*still_blocked(ledger, contract, month), *ledger.current(contract.fleet, month)]
    return list({batch.arrival_id: batch for batch in batches}.values())


def batches_of_month(ledger: Ledger, ids: Sequence[int], fleet: str, month: str) -> list[Batch]:
    batches = [ledger.batch(batch_id) for batch_id in ids]
    for batch in batches:
        if (batch.fleet, batch.source_month) != (fleet, month):
            raise TaxiError(
                f"Batch {batch.batch_id} belongs to {batch.fleet} {batch.source_month}. Launch "
                "that partition instead."
            )
    return batches
