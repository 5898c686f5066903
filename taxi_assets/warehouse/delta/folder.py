"""Where a lakehouse keeps what: docs/reference/development.md, "The stored format"."""

from pathlib import Path

from taxi_assets.settings import Settings
from taxi_assets.warehouse.delta.table import DeltaFolder


class WarehouseFolder:
    """The part that is on a disk or in object storage alike."""

    def __init__(self, settings: Settings) -> None:
        self.path, self._keep_days = settings.store / "warehouse", settings.keep_replaced_days
        self.mark = self.path / "ledger.mark"
        self._tables: dict[str, DeltaFolder] = {}

    def table(self, name: str) -> DeltaFolder:
        """Such as core.Trip."""
        if name not in self._tables:
            self._tables[name] = DeltaFolder(self.path / name.replace(".", "/"), self._keep_days)
        return self._tables[name]

    def table_names(self) -> list[str]:
        """Of those that have a folder."""
        folders = (one for s in ("core", "mart", "reference") for one in (self.path / s).glob("*"))
        return sorted(f"{one.parent.name}.{one.name}" for one in folders if one.is_dir())

    @property
    def has_data(self) -> bool:
        patterns = ("core/*/*/*.parquet", "stages/*/*/*.parquet")
        return any(next(self.path.glob(pattern), None) for pattern in patterns)


class ViewsFolder:
    """taxi.duckdb and the listings that it reads, which only a warehouse on a disk has."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.data_dir / "warehouse"
        self.views = self.path / "taxi.duckdb"
        # DuckDB needs one file to read, even to learn a schema that it is given.
        self.no_rows, self.no_lines = self.path / "no_rows.parquet", self.path / "no_lines.jsonl"

    def stages_listing(self, fleet: str) -> Path:
        """A copy of what the ledger says of landing's and staging's files."""
        return self.path / "stages" / f"{fleet}.jsonl"

    def table_listings(self, table: str) -> Path:
        """A folder. Its last file names the live files of a Delta table."""
        return self.path / "listings" / table
