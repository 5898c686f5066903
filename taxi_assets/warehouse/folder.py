"""The embedded warehouse's files for one fleet, and the catalog that says which of them count.

Data files never change. A load adds files and then replaces the catalog, in one rename. Each entry
says from when and until when it holds, and a query reads the entries of the moment it began: so
it never wants a file that appeared after it listed the folder.
"""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taxi_assets.files import PARTIAL_SUFFIX, has_parquet_footer, replacing

# How long a file outlives its entry, for queries that are still reading it.
GRACE_SECONDS = 15 * 60

Entry = dict[str, Any]


@dataclass(frozen=True)
class FleetFolder:
    path: Path

    @classmethod
    def of(cls, data_dir: Path, fleet: str) -> "FleetFolder":
        return cls(data_dir / "warehouse" / fleet)

    @property
    def catalog(self) -> Path:
        return self.path / "catalog.jsonl"

    def file(self, kind: str, batch_id: int, revision: int | None = None) -> Path:
        """`kind` is text, trips, strays, repeats or reversed; by revision, duplicates or daily."""
        name = str(batch_id) if revision is None else f"{batch_id}-{revision}"
        return self.path / kind / f"{name}.parquet"

    def lost_files(self, batch_id: int) -> list[Path]:
        """Those that every staged batch has, if they are missing or cut short."""
        paths = (self.file(kind, batch_id) for kind in ("trips", "strays", "repeats", "reversed"))
        return [path for path in paths if not is_whole(path)]

    def remove_damaged(self, batch_id: int) -> None:
        """For a batch that has left. Until its grace ended, they would fail every query."""
        for name in (batch_id, f"{batch_id}-*"):
            for path in self.path.glob(f"*/{name}.parquet"):
                if not is_whole(path):
                    path.unlink(missing_ok=True)

    def layout_file(self, layout: str) -> Path:
        """Says which columns of the Bronze files of one layout are the contract's."""
        return self.path / "layouts" / f"{layout}.json"

    def layouts(self) -> list[dict[str, Any]]:
        return [json.loads(path.read_bytes()) for path in sorted(self.path.glob("layouts/*.json"))]

    def publish(self, wanted: Iterable[Entry], in_progress: set[int]) -> None:
        """Make `wanted` the entries from now on, and remove files that nothing needs any more."""
        now = time.time()
        pending = {_identity(entry): entry for entry in wanted}
        before = self._entries()
        entries = []
        for entry in before:
            since = entry["since"] if now - GRACE_SECONDS < entry["since"] <= now else 0
            until = entry["until"]
            if until is None and not pending.pop(_identity(entry), None):
                until = now
            if until is None or until > now - GRACE_SECONDS:
                entries.append(entry | {"since": since, "until": until and min(until, now)})
        entries += [entry | {"since": now, "until": None} for entry in pending.values()]
        if entries != before or not self.catalog.exists():
            with replacing(self.catalog) as partial:
                partial.write_text("".join(json.dumps(entry) + "\n" for entry in entries), "utf-8")
        self._sweep(entries, in_progress, now)

    def _entries(self) -> list[Entry]:
        if not self.catalog.exists():
            return []
        return [json.loads(line) for line in self.catalog.read_bytes().splitlines()]

    def _sweep(self, entries: list[Entry], in_progress: set[int], now: float) -> None:
        needed = {str(batch_id) for batch_id in in_progress}
        for entry in entries:
            needed |= {str(entry["batch_id"]), f"{entry['batch_id']}-{entry['revision']}"}
        for path in (*self.path.glob("*/*.parquet"), *self.path.glob(f"**/.*{PARTIAL_SUFFIX}")):
            unlisted = path.stem not in needed and path.stat().st_mtime < now - GRACE_SECONDS
            if unlisted or path.suffix == PARTIAL_SUFFIX:
                try:
                    path.unlink(missing_ok=True)
                except PermissionError:
                    continue  # Windows, while a reader has it open; the next sweep takes it


def is_whole(path: Path) -> bool:
    return path.exists() and has_parquet_footer(path)


def _identity(entry: Entry) -> tuple[int, int, str]:
    return entry["batch_id"], entry["revision"], entry["layer"]
