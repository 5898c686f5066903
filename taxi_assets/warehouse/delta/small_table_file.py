"""A small table in the embedded warehouse: a file of JSON lines, with its hash beside it."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.storage.files import replacing
from taxi_assets.warehouse.small_tables import Row


@dataclass(frozen=True)
class SmallTableFile:
    path: Path

    @property
    def is_damaged(self) -> bool:
        content, recorded = _bytes(self.path), _bytes(self._hash)
        return bool(content or recorded) and _digest(content) != recorded

    def read(self) -> list[Row]:
        return [] if self.is_damaged else list(map(json.loads, _bytes(self.path).splitlines()))

    def write(self, rows: Sequence[Row]) -> None:
        content = json_lines(rows)
        if self.is_damaged or content != _bytes(self.path):
            with replacing(self.path) as partial:
                partial.write_bytes(content)
            self.record_hash()

    def record_hash(self) -> None:
        self._hash.write_bytes(_digest(_bytes(self.path)))

    @property
    def _hash(self) -> Path:
        return self.path.with_name(f".{self.path.name}.sha256")


def json_lines(objects: Sequence[Row]) -> bytes:
    return "".join(json.dumps(one, default=str) + "\n" for one in objects).encode()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _bytes(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
