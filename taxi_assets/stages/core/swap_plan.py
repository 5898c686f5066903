"""Which batches enter and leave in one swap, why, and whether someone has asked for just that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from taxi_assets.contracts.differences import describe_changes
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.changes import Change, ChangeCause
from taxi_assets.ledger.records import Batch
from taxi_assets.stages.core.stored_batches import StoredBatches
from taxi_assets.stages.intake.arrival import Options

_MOST_SAID = 4


@dataclass
class SwapPlan:
    stored: StoredBatches
    entering: list[Batch] = field(default_factory=list)
    # Each batch that leaves, with the one that replaces it; None when it is unloaded.
    leaving: list[tuple[Batch, Batch | None]] = field(default_factory=list)

    @property
    def gone(self) -> list[Batch]:
        """Those that leave core. The others were replaced before they reached it."""
        return [batch for batch, _ in self.leaving if batch.is_current]

    @property
    def _departures(self) -> list[tuple[Batch, Batch | None]]:
        """Those that leave core, each with the last of the batches that replace it in turn."""
        last: dict[int, Batch | None] = {}
        for old, new in reversed(self.leaving):
            last[old.batch_id] = last.get(new.batch_id, new) if new else None
        return [(batch, last[batch.batch_id]) for batch in self.gone]

    @property
    def successors(self) -> dict[int, int]:
        return {old.batch_id: new.batch_id for old, new in self._departures if new}

    @property
    def unloads(self) -> bool:
        return any(new is None for _, new in self.leaving)

    @property
    def has_a_part_asked_for(self) -> bool:
        return self.unloads or any(Options.of(batch).goes_ahead for batch in self.entering)

    def to_hold(self, suspects: Iterable[Batch]) -> list[Batch]:
        """Of the files that nobody has vouched for, those most likely to make the change large.

        They are the suspects, or else those that take trips out or alter them, or else all.
        """
        asked = {batch.import_file_id for batch in self.entering if Options.of(batch).goes_ahead}
        unasked = [batch for batch in self.entering if batch.import_file_id not in asked]
        pairs = [(old, new) for old, new in self._departures if new]
        rebuilt = {new.import_file_id for old, new in pairs if old.arrival_id == new.arrival_id}
        suspected = {batch.import_file_id for batch in suspects}
        if suspected & rebuilt:  # a rule edit enters whole, or not at all
            suspected |= rebuilt
        altering = {new.import_file_id for _, new in pairs}
        altering |= {batch.import_file_id for batch in unasked if Options.of(batch).has_changes}
        for files in (suspected, altering):
            if found := [batch for batch in unasked if batch.import_file_id in files]:
                return found
        return unasked

    def restored_version(self, month: str) -> int | None:
        versions = [Options.of(b).restores for b in self.entering if b.month == month]
        versions += [Options.of(b).rolled_back_to for b in self.gone if b.month == month]
        return next((version for version in versions if version is not None), None)

    def cause(self, month: str, *, had_trips: bool) -> tuple[ChangeCause, str]:
        """With a description."""
        found = [*dict.fromkeys(self._causes(month, had_trips))]
        if (version := self.restored_version(month)) is not None:
            found.insert(0, (ChangeCause.ROLLBACK, f"Rolled back to version {version}."))
        if not found and (others := self.entering or self.gone):
            said = f"Batch {others[0].batch_id}, of {others[0].month}, shares or changes its trips."
            found = [(ChangeCause.OTHER_MONTH, said)]
        found = found or [(ChangeCause.REPAIR, "Its files were matched with each other again.")]
        found.sort(key=lambda one: [*ChangeCause].index(one[0]))
        sentences = [sentence for _, sentence in found]
        if len(sentences) > _MOST_SAID:
            sentences[_MOST_SAID:] = [f"And {len(sentences) - _MOST_SAID:,} more."]
        return found[0][0], " ".join(sentences)

    def _causes(self, month: str, had_trips: bool) -> Iterator[tuple[ChangeCause, str]]:
        for old, new in self._departures:
            if old.month == month:
                yield self._why_it_left(old, new)
        successors = set(self.successors.values())
        for batch in self.entering:
            if batch.month == month and batch.batch_id not in successors:
                if Options.of(batch).has_changes and had_trips:
                    yield ChangeCause.SOURCE, f"{_named(batch)} has its source's changes."
                else:
                    cause = ChangeCause.ADDED if had_trips else ChangeCause.LOADED
                    yield cause, f"{_named(batch)} was loaded."

    def _why_it_left(self, old: Batch, new: Batch | None) -> tuple[ChangeCause, str]:
        if not new:
            return ChangeCause.UNLOADED, f"{_named(old)} was unloaded."
        if new.file_hash == old.file_hash and not old.is_partial:
            if new.contract_hash == old.contract_hash:
                return ChangeCause.REBUILT, f"{_named(new)} is a rebuild of batch {old.batch_id}."
            before, after = map(self.stored.built_with, (old, new))
            is_known = before.hash == old.contract_hash
            said = (
                describe_changes(before, after) if is_known else "the earlier one is not on record"
            )
            return ChangeCause.CONTRACT, f"Rebuilt under another contract: {said}."
        said = f"{_named(new)} replaced batch {old.batch_id}."
        if old.is_whole_month and new.is_whole_month and new.arrival_id > old.arrival_id:
            return ChangeCause.RESTATED, f"The TLC's file has a new version. {said}"
        is_an_extract = self.stored.import_of(new).source_name
        return ChangeCause.SOURCE if is_an_extract else ChangeCause.REPLACED, said


def too_large(change: Change, file: list[Batch]) -> Refusal:
    """The refusal of a file that would make this change."""
    ids = " ".join(str(batch.batch_id) for batch in file)
    release = "`taxi quarantine release {batch}"
    answers = (
        f"If it is right, run {release}`, or load it with `--force`. If not, give it up with "
        "`taxi unload {batch}`."
    )
    if change.cause == ChangeCause.CONTRACT:
        answers = (
            "If the edit is right, run `taxi reprocess --stale --force`. If not, put the contract "
            "back."
        )
    elif change.cause != ChangeCause.SOURCE and not change.trips_changed:  # or they would double
        answers += f" To keep both files, run {release} --add`."
    said = f" {change.description}" if change.cause == ChangeCause.CONTRACT else ""
    return Refusal(
        Cause.LARGE_CHANGE,
        f"It is held, since its change to {change.source_month} {change.over_limit}.{said} "
        f"{change.figures}",
        f"Core is unchanged. `taxi reprocess {ids} --preview` shows sample trips. {answers}",
    )


def _named(batch: Batch) -> str:
    return f"Batch {batch.batch_id} ({batch.source_file_name})"
