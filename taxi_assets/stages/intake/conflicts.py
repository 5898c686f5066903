"""Refusing what a load asks for, where that cannot go with what is loaded already.

The same bytes are in one fleet, unless a column splits them, and are read with one clock.
"""

from collections.abc import Collection, Sequence

from taxi_assets.errors import Cause, Refusal, TaxiError
from taxi_assets.ledger.records import Batch
from taxi_assets.ledger.states import BatchState
from taxi_assets.ledger.store import Ledger
from taxi_assets.readers.fleets import Fleets
from taxi_assets.stages.intake.arrival import Arrival, Options
from taxi_assets.stages.intake.refusals import not_current


def not_chosen(fleet: str, chosen: Sequence[str]) -> tuple[str, str]:
    """The problem with trips of a fleet that has no assets here, and the next step."""
    return (
        f"These are {fleet} trips, and this pipeline is set to load only {', '.join(chosen)}.",
        f"To load them, add {fleet} to `fleets` in the definitions, or to TAXIPIPELINE_FLEETS.",
    )


def check_one_fleet(live: Sequence[Batch], fleet: str, fleets: Fleets | None) -> None:
    """`fleets` are those that a column of the file names."""
    if others := [
        b for b in live if b.fleet != fleet and not {b.fleet, fleet} <= {*(fleets or ())}
    ]:
        raise Refusal(
            Cause.BAD_REQUEST,
            f"The same file is loaded as {others[0].fleet} trips (batch {_ids(others, ', ')}), so "
            f"as {fleet} trips they would count twice.",
            f"If they are {fleet} trips, run `taxi unload {_ids(others)}` and load it with "
            f"`--fleet {fleet}`. If not, load it with `--fleet {others[0].fleet}`.",
        )


def check_fleet_is_named(arrival: Arrival, fleets: Fleets | None) -> None:
    """A column that names the fleet overrules a guess, but must not overrule `--fleet` unseen."""
    was_given = arrival.fleet and not (
        arrival.origin.get("source_name")
        or any(p.fleet == arrival.fleet for p, _ in arrival.parents)
    )
    if was_given and fleets and any(fleets.values()) and arrival.fleet not in fleets:
        raise Refusal(
            Cause.BAD_REQUEST,
            f"It was to load as {arrival.fleet} trips, but a column says that its rows are "
            f"{' and '.join(fleets)} trips.",
            "Load it without --fleet, or remove that column.",
        )


def check_one_clock(
    live: Sequence[Batch], arrival: Arrival, fleet: str, months: Collection[str]
) -> None:
    """Core changes a month at a time, so only a file of one month can change its clock in place."""
    options, parents = arrival.options, [parent for parent, _ in arrival.parents]
    others = [batch for batch in live if not options.has_the_clock_of(batch)]
    is_one_swap = all(
        (batch.fleet, [batch.month]) == (fleet, [*months])
        # A trial takes the place only of its own earlier try.
        and (not options.max_rows or any(p.arrival_id == batch.arrival_id for p in parents))
        for batch in others
    )
    if not is_one_swap:
        clock, was = options.times or "local", Options.of(others[0]).times or "local"
        again = (
            f"`taxi reprocess {_ids(parents)} --times {clock}`"
            if parents
            else f"load it with `--times {clock}`"
        )
        raise Refusal(
            Cause.BAD_REQUEST,
            f"The same file is loaded with {was} times (batch {_ids(others, ', ')}), and core must "
            f"not have it with {clock} times as well.",
            f"To change its clock, run `taxi unload {_ids(others)}`, and then {again}.",
        )


def check_replaceable(
    ledger: Ledger, batch_id: int, file_hash: str | None, fleet: str, months: Collection[str]
) -> None:
    """Passes too if these bytes have replaced the batch already, so that a command can repeat."""
    for batch in ledger.batches(batch_id=batch_id, fleet=fleet):
        successor = batch.replaced_by_batch_id and ledger.batch(batch.replaced_by_batch_id)
        is_done = successor and successor.file_hash == file_hash
        if batch.source_month in months and (batch.is_current or is_done):
            return
    raise not_current(batch_id, ", ".join(sorted(months)))


def check_not_too_late(ledger: Ledger, options: Options, loaded: Sequence[Batch]) -> None:
    """For options that could no longer do what they say to a file that is `loaded`."""
    if options.max_rows and (whole := [batch for batch in loaded if not batch.is_partial]):
        raise Refusal(
            Cause.BAD_REQUEST,
            f"It is loaded in full (batch {_ids(whole, ', ')}), and a trial replaces nothing.",
            f"Leave out --max-rows, or first run `taxi unload {_ids(whole)}`.",
        )
    replaced = [
        gone
        for batch in loaded
        if options.add and not Options.of(batch).add
        for gone in ledger.in_state(BatchState.REPLACED, replaced_by_batch_id=batch.batch_id)
        if gone.file_hash != batch.file_hash and not gone.is_partial
    ]
    if replaced:
        raise Refusal(
            Cause.BAD_REQUEST,
            f"It is loaded already, and has replaced batch {_ids(replaced, ', ')}.",
            f"To have both, run `taxi reprocess {_ids(replaced)} --add`.",
        )


def check_options_are_met(options: Options, earlier: Sequence[Batch]) -> None:
    """For a load that found no file, so that its options can only be meant for `earlier` ones."""
    if lacking := [batch for batch in earlier if options.unmet_by(batch).flags]:
        flags = options.but(max_rows=None).flags
        rebuild = f", or run `taxi reprocess {_ids(lacking)} {flags}`" if flags else ""
        raise TaxiError(
            f"There is no new file for {options.flags} to apply to, and batch "
            f"{_ids(lacking, ', ')} came without that. Leave it out{rebuild}."
        )


def _ids(batches: Sequence[Batch], between: str = " ") -> str:
    return between.join(str(batch.batch_id) for batch in batches)
