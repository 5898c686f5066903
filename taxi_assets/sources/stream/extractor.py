"""A topic's events, in batches. The position is the offsets that Bronze's latest batch ends at."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from taxi_assets.contracts.entity import AnyContract
from taxi_assets.contracts.model import Contract
from taxi_assets.contracts.source import StreamSource
from taxi_assets.errors import Cause, Refusal
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.changes import Changes
from taxi_assets.sources.extract import Extract, Extractor, Window, bad_window, duckdb_for
from taxi_assets.sources.stream.envelopes import Clock
from taxi_assets.sources.stream.events_file import EventsFile
from taxi_assets.sources.stream.history import History
from taxi_assets.sources.stream.topic import Offsets, Topic, open_topic


@dataclass
class Stream(Extractor):
    source: StreamSource
    contract: AnyContract
    settings: Settings
    reporter: Reporter

    def has_news(self, earlier: Sequence[Extract]) -> bool:
        position = self._position(earlier)
        with open_topic(self.source, self.settings) as topic:
            return any(topic.ends[n] != position.get(n, first) for n, first in topic.firsts.items())

    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract | Refusal]:
        """It ends at the events that were there when it began."""
        with open_topic(self.source, self.settings) as topic:
            position = self._position(earlier)
            self._check_it_is_the_same_topic(topic, position)
            starts, ends = topic.firsts | position, topic.ends
            if window:
                starts, ends = _replayed(window, position)
            lost = {
                number: (start, min(topic.firsts[number], ends[number]) - 1)
                for number, start in starts.items()
                if start < min(topic.firsts[number], ends[number])
            }
            if lost:
                yield self._gap(lost, is_a_replay=bool(window))
            topic.start({n: max(start, topic.firsts[n]) for n, start in starts.items()}, ends)
            while not topic.is_at_the_end:
                gaps = {"gaps": _by_name(lost)} if lost else {}
                yield from self._batch(topic, earlier, folder, gaps, is_a_replay=bool(window))
                lost = {}

    def _batch(
        self,
        topic: Topic,
        earlier: Sequence[Extract],
        folder: Path,
        details: dict[str, Any],
        *,
        is_a_replay: bool,
    ) -> Iterator[Extract | Refusal]:
        source, before, path = self.source, dict(topic.position), folder / "events.parquet"
        with duckdb_for(self.settings, self.reporter, folder) as db:
            with closing(EventsFile(path, db, self.contract, source, self._clock)) as events:
                self._fill(events, topic)
            if not events.events:
                return
            columns = pq.read_schema(path).names
            is_known = set(events.key_columns) <= set(columns) and not source.append_only
            key = events.key_columns if is_known else []
            changes = Changes(db, earlier, key if source.primary_key else (), columns, folder)
            history = History(db, source, changes, path)
            history.follow_kafka_keys(key, has_changes=events.has_changes)
            needed = self.contract.columns_by_spelling.values()
            history.fill_unavailable_values(events.columns_with_unavailable_values, needed)
            if events.has_keys or is_a_replay:
                changes.share_keys(path, key)
                written = changes.write(path, keep_unchanged=True)
                if not (written.rows or is_a_replay):  # only a file in Bronze moves the position
                    written = changes.write(path, keep_unchanged=True, keep=events.events)
                if unknown := history.deletions_of_unknown_keys():
                    self.reporter.warn(
                        f"{len(unknown):,} deletions in {source.topic} found no row with their "
                        f"Kafka key, the first at {unknown[0]}. If their rows were loaded before "
                        "Kafka keys were kept, replay the events with --window."
                    )
                if not written.rows:
                    return
                path, details = written.path, details | written.details
        read = {n: (before[n], end - 1) for n, end in topic.position.items() if end > before[n]}
        details |= {"topic": source.topic, "offsets": _by_name(read), "events": events.events}
        details |= {"is_increment": True, "key": source.primary_key}
        if not is_a_replay:
            details["position"] = _by_name(topic.position)
        if not_applied := [*events.not_applied, *history.not_applied]:
            yield Refusal(
                Cause.GAP,
                f"{len(not_applied):,} events of {source.topic} cannot be applied, so their rows "
                f"stay as they were. The first, at {not_applied[0]}.",
                "Have the rows sent again, whole and each with a key of its own, or name a "
                f"`primary_key` in {source.name}.yaml. After a truncation, take the earlier "
                "batches out with `taxi unload`.",
            )
        first, last = (
            " ".join(f"{number}:{offsets[side]}" for number, offsets in read.items())[:100]
            for side in (0, 1)
        )
        yield Extract(path, f"{source.brokers_env}: {source.topic}", first, last, details)

    @property
    def _clock(self) -> Clock | None:
        """None if the source's own `times` decides, since intake applies that to all of a batch."""
        if self.source.times:
            return None
        if not isinstance(self.contract, Contract):
            return Clock(self.settings.zoned_times)
        columns = self.contract.columns
        times = (
            spelling
            for spelling, name in self.contract.columns_by_spelling.items()
            if name in columns and columns[name].kind == "time"
        )
        return Clock(self.contract.zoned_times or self.settings.zoned_times, frozenset(times))

    def _fill(self, events: EventsFile, topic: Topic) -> None:
        source, deadline = self.source, time.monotonic() + self.source.batch_seconds
        with self.reporter.progress(f"Reading {source.topic}", None, " events") as advance:
            while not topic.is_at_the_end and events.events < source.batch_events:
                taken = topic.take(source.batch_events - events.events)
                if taken.messages:
                    events.add(taken)
                advance(len(taken.messages))
                is_full = events.bytes >= source.batch_megabytes * 10**6
                if is_full or (events.events and time.monotonic() >= deadline):
                    break
        events.finish()

    def _position(self, earlier: Sequence[Extract]) -> Offsets:
        for one in reversed(earlier):
            if one.details.get("topic") == self.source.topic and "position" in one.details:
                return {int(number): end for number, end in one.details["position"].items()}
        return {}

    def _check_it_is_the_same_topic(self, topic: Topic, position: Offsets) -> None:
        for number, offset in position.items():
            if offset > topic.ends.get(number, -1):
                raise Refusal(
                    Cause.GAP,
                    f"Partition {number} of {self.source.topic} ends before offset {offset}, which "
                    "Bronze has reached, so the topic was made anew or these are other brokers.",
                    f"To read it from its start, give {self.source.name}.yaml another name.",
                )

    def _gap(self, lost: dict[int, tuple[int, int]], *, is_a_replay: bool) -> Refusal:
        ranges = ", ".join(f"{number}:{first}..{last}" for number, (first, last) in lost.items())
        count = sum(last - first + 1 for first, last in lost.values())
        return Refusal(
            Cause.GAP,
            f"The retention of {self.source.topic} has deleted {count:,} events "
            f"{'of this range' if is_a_replay else 'that were never read'} ({ranges}). The later "
            "ones are loaded.",
            "`taxi reprocess --source` rebuilds what Bronze has."
            if is_a_replay
            else "Have their producer send them again, and keep events longer or read more often.",
        )


def _replayed(window: Window, position: Offsets) -> tuple[Offsets, Offsets]:
    """The offsets to replay. They end at the position, where the next load starts anyway."""
    found = re.fullmatch(r"(?:(\d+):)?(\d+)\.\.(?:\1:)?(\d+)", "..".join(window))
    numbers = [n for n in position if found and found[1] in (None, str(n))]
    if not found or not any(int(found[2]) < min(position[n], int(found[3]) + 1) for n in numbers):
        raise bad_window(window, "offsets that have been read, like 100..199 or 0:100..199")
    ends = {number: min(position[number], int(found[3]) + 1) for number in numbers}
    return dict.fromkeys(numbers, int(found[2])), ends


def _by_name(by_partition: dict[int, Any]) -> dict[str, Any]:
    return {str(number): value for number, value in by_partition.items()}
