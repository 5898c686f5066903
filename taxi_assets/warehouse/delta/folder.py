"""Where the embedded warehouse keeps what: docs/development.md, "The stored format"."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.storage.files import replacing
from taxi_assets.warehouse.delta.table import DeltaFolder
from taxi_assets.warehouse.small_tables import Row, SmallTable
from taxi_assets.warehouse.stage_files import StageFiles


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


@dataclass(frozen=True)
class WarehouseFolder:
    path: Path

    @classmethod
    def of(cls, data_dir: Path) -> "WarehouseFolder":
        return cls(data_dir / "warehouse")

    def stage_files(self, contract: Contract) -> StageFiles:
        return StageFiles(self.path / "stages" / contract.fleet, contract)

    def listing(self, contract: Contract) -> Path:
        """A copy of what the ledger says of landing's and staging's files, for DuckDB to read."""
        return self.path / "stages" / f"{contract.fleet}.jsonl"

    def table(self, contract: Contract, layer: str) -> DeltaFolder:
        """`layer` is core or daily."""
        return DeltaFolder(self.path.joinpath(*contract.tables[layer].split(".")))

    @property
    def has_data(self) -> bool:
        patterns = ("core/*/*/*.parquet", "stages/*/*/*.parquet")
        return any(next(self.path.glob(pattern), None) for pattern in patterns)

    @property
    def mark(self) -> Path:
        return self.path / "ledger.mark"

    def small_table(self, table: SmallTable) -> SmallTableFile:
        return SmallTableFile(self.path / table.file)

    @property
    def views(self) -> Path:
        return self.path / "taxi.duckdb"

    @property
    def no_rows(self) -> Path:
        """DuckDB needs one Parquet file to learn even a schema that it is given."""
        return self.path / "no_rows.parquet"

    @property
    def no_lines(self) -> Path:
        """An empty file, since DuckDB likewise needs one JSON file to read."""
        return self.path / "no_lines.jsonl"
