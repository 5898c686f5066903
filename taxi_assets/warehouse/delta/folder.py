"""Where the embedded warehouse keeps what: docs/development.md, "The stored format"."""

from dataclasses import dataclass
from pathlib import Path

from taxi_assets.contracts.model import Contract
from taxi_assets.warehouse.delta.small_table_file import SmallTableFile
from taxi_assets.warehouse.delta.table import DeltaFolder
from taxi_assets.warehouse.small_tables import SmallTable
from taxi_assets.warehouse.stage_files import StageFiles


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
