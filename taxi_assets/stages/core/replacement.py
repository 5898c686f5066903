"""Which batches a new file replaces whole: docs/reference/files.md, "Which file wins"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal
from taxi_assets.ledger.records import Batch
from taxi_assets.stages.core.doubts import ask_about
from taxi_assets.stages.core.ranking import ComparedFile
from taxi_assets.stages.core.stored_batches import StoredBatches
from taxi_assets.stages.core.versions import Relation, judge
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.refusals import not_current

_SAID = {
    Relation.WINDOW: "another window of the export in batch {}, so both stay",
    Relation.CORRECTION: "a correction of batch {}",
    Relation.PART: "a shorter version of batch {}",
    Relation.ANOTHER_FILE: "named like batch {}, but with other trips, so both stay",
}


@dataclass(frozen=True)
class Replacement:
    db: sql.Duck
    stored: StoredBatches
    # For the first batch of each new file, what it was judged to be.
    decisions: dict[int, list[str]] = field(default_factory=dict)

    def by(self, file: Sequence[Batch], in_core: Sequence[Batch]) -> list[Batch]:
        """The batches that leave for these of one file. Raises a refusal if it must not enter."""
        first, options = file[0], [Options.of(batch) for batch in file]
        here = {
            batch.month: [other for other in in_core if other.source_month == batch.source_month]
            for batch in file
        }
        itself = [o for b in file for o in here[b.month] if _is_an_earlier_try(o, b)]
        if options[0].restores is not None:  # a rollback has said what goes
            return [o for o in in_core if o in itself or o.batch_id in options[0].takes_out]
        # An answer is about one other file, so the rest is judged as it would have been.
        is_an_answer = any(Cause.LOOK_ALIKE in one.waived for one in options)
        named = _named({one.replace for one in options}, here)
        if is_an_answer:  # a correction replaces its namesake in every month
            corrected = {other.arrival_id for other in named if same_name(other, first)}
            named += [o for o in in_core if o.arrival_id in corrected and o not in named]
        is_a_rebuild = any(o.arrival_id == first.arrival_id and not o.is_partial for o in itself)
        only_adds = any(one.add for one in options) and not is_an_answer
        leaving = itself + [other for other in named if other not in itself]
        if only_adds or first.is_partial or is_a_rebuild:
            return leaving
        for batch in file:
            for other in self._replaced_outright(batch, here[batch.month]):
                if other not in leaving:
                    _refuse_to_evict_for_an_older_file(other, batch)
                    leaving.append(other)
        leaving += self._corrected(file, [other for other in in_core if other not in leaving])
        return leaving + [o for o in self._gone_at_the_source(first, in_core) if o not in leaving]

    def _corrected(self, file: Sequence[Batch], in_core: Sequence[Batch]) -> Iterator[Batch]:
        """The batches, in every month, of the files of the same name that this one corrects."""
        first, by_arrival = file[0], dict[int, list[Batch]]()
        name = first.source_file_name.lower()
        for other in in_core:
            if other.source_file_name.lower() == name:
                by_arrival.setdefault(other.arrival_id, []).append(other)
        whole = [*file, *by_arrival.pop(first.arrival_id, ())]
        for namesake in by_arrival.values():
            met = [o for o in namesake if any(o.shares_a_day_with(batch) for batch in whole)]
            if met and not any(Options.of(batch).replace for batch in file):
                yield from self._judged(whole, namesake, met[0])

    def _judged(self, file: list[Batch], namesake: list[Batch], other: Batch) -> list[Batch]:
        """The namesake's batches if the file corrects it, and otherwise none."""
        first = file[0]
        is_older = first.arrival_id < other.arrival_id  # it is being brought back
        earlier, later = (file, namesake) if is_older else (namesake, file)
        found = judge(self.db, self.stored.files, self._compared(earlier), self._compared(later))
        relation = found.relation
        if relation == Relation.UNCLEAR and not Options.of(first).add:
            raise ask_about(
                f"It has the name of batch {other.batch_id}, and {found.shared_trips:,} of that "
                f"file's {(found.later_trips if is_older else found.earlier_trips):,} trips: too "
                "few for a correction, and too many for another file.",
                file,
                other,
            )
        if is_replacing := relation in (Relation.CORRECTION, Relation.PART):
            _refuse_to_evict_for_an_older_file(other, first)
        if said := _SAID.get(relation):
            self.decisions.setdefault(first.batch_id, []).append(said.format(other.batch_id))
        # A month for which the file has a batch that is not here keeps its earlier batch.
        missing = {b.source_month for b in self.stored.ledger.batches(arrival_id=first.arrival_id)}
        missing -= {batch.month for batch in file}
        return [batch for batch in namesake if is_replacing and batch.month not in missing]

    def _compared(self, batches: Sequence[Batch]) -> ComparedFile:
        return self.stored.as_files(map(self.stored.with_files, batches))[0]

    def _gone_at_the_source(self, batch: Batch, in_core: Sequence[Batch]) -> list[Batch]:
        """The source's earlier batches, in the months that its full extract no longer has."""
        file = self.stored.import_of(batch)
        if file.load_type != "full" or file.source_name is None:
            return []
        its_files = {
            o.import_file_id for o in self.stored.ledger.imports(source_name=file.source_name)
        }
        others = [other for other in in_core if other.import_file_id in its_files]
        for later in (o for o in others if o.arrival_id > batch.arrival_id):
            if not batch.parent_batch_id:
                raise Refusal(
                    Cause.BAD_REQUEST,
                    f"A later extract of {file.source_name}, batch {later.batch_id}, is in core.",
                    "Core is unchanged, and nothing needs doing.",
                )
        return [
            other
            for other in others
            if other.arrival_id < batch.arrival_id and other.source_month not in file.months
        ]

    def _replaced_outright(self, batch: Batch, others: Sequence[Batch]) -> list[Batch]:
        """The month's official file for another, and what a source has now given whole again."""
        new = self.stored.import_of(batch)

        def is_given_again(other: Batch) -> bool:
            old = self.stored.import_of(other)
            sources = {(file.source_system, file.source_name) for file in (new, old)}
            windows = {(file.watermark_start, file.watermark_end) for file in (new, old)}
            return len(sources) == 1 and (new.load_type == "full" or len(windows) == 1)

        is_whole = new.load_type == "full" or new.source_type == "api"
        return [
            other
            for other in others
            if (batch.is_official and other.is_official) or (is_whole and is_given_again(other))
        ]


def _named(ids: set[int | None], by_month: dict[str, list[Batch]]) -> list[Batch]:
    """The batches that `--replace` names, which must be in one of the new file's months."""
    named = [batch for batches in by_month.values() for batch in batches if batch.batch_id in ids]
    for missing in ids - {None, *(batch.batch_id for batch in named)}:
        raise not_current(missing or 0, ", ".join(by_month))
    return named


def same_name(one: Batch, other: Batch) -> bool:
    return one.source_file_name.lower() == other.source_file_name.lower()


def _is_an_earlier_try(other: Batch, batch: Batch) -> bool:
    """Whether `other` is the same bytes as `batch`, or a --max-rows trial of its file."""
    if batch.is_partial:
        return other.is_partial and other.arrival_id == batch.arrival_id
    if other.file_hash == batch.file_hash:
        return True
    return other.is_partial and (
        same_name(other, batch) or (other.is_official and batch.is_official)
    )


def _refuse_to_evict_for_an_older_file(other: Batch, batch: Batch) -> None:
    if batch.arrival_id < other.arrival_id and (other.is_official or other.rows > batch.rows):
        raise Refusal(
            Cause.BAD_REQUEST,
            f"Bringing back its {batch.rows:,} rows would take out batch {other.batch_id}, a later "
            f"{other.source_file_name} of {other.rows:,} rows. Core is unchanged.",
            f"If you mean that, run `taxi reprocess {{batch}} --replace {other.batch_id}`.",
        )
