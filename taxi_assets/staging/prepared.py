"""A batch that has been read: the files that either warehouse loads it from."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.files import flush
from taxi_assets.readers.raw_rows import RawRows, SourceColumn
from taxi_assets.staging.marts import daily_totals, write_reversed
from taxi_assets.staging.repeats import write_repeats
from taxi_assets.staging.summary import Summary
from taxi_assets.staging.trips_scan import picked_up_in, valid_trips


class Description(BaseModel):
    summary: Summary
    repeats: int
    columns: dict[str, SourceColumn]
    # The gate judges the whole file, which may be more than this batch.
    file_rows: int
    file_rejected: int


@dataclass(frozen=True)
class Prepared:
    folder: Path

    @property
    def text(self) -> Path:
        """The text file; absent when the raw rows are a whole Parquet file in Bronze."""
        return self.folder / "text.parquet"

    @property
    def trips(self) -> Path:
        return self.folder / "trips.parquet"

    @property
    def repeats(self) -> Path:
        return self.folder / "repeats.parquet"

    @property
    def strays(self) -> Path:
        """A second copy of the few valid trips that began in another month."""
        return self.folder / "strays.parquet"

    @property
    def reversed(self) -> Path:
        """The `raw_id`s of the trips that a negative row cancels."""
        return self.folder / "reversed.parquet"

    @property
    def daily(self) -> Path:
        """The batch's part of the daily mart, if no other batch has any of its trips."""
        return self.folder / "daily.parquet"

    @cached_property
    def description(self) -> Description:
        return Description.model_validate_json((self.folder / "description.json").read_bytes())

    def raw_rows(self, in_bronze: Path) -> RawRows:
        is_text = self.text.exists()
        return RawRows(self.text if is_text else in_bronze, self.description.columns, is_text)

    def finish(
        self,
        db: sql.Duck,
        contract: Contract,
        month: str,
        rows: RawRows,
        summary: Summary,
        whole_file: Summary,
    ) -> None:
        """Add all that follows from the trips file, and make it durable."""
        strays = f"{valid_trips(contract, self.trips)} AND NOT {picked_up_in(contract, month)}"
        sql.write_parquet(db, strays, self.strays)
        repeats = write_repeats(db, contract, self.trips, whole_file.rows, self.repeats)
        write_reversed(db, contract, self.trips, self.repeats, self.reversed)
        sql.write_parquet(
            db, daily_totals(contract, self.trips, self.repeats, self.reversed), self.daily
        )
        description = Description(
            summary=summary,
            repeats=repeats,
            columns=rows.columns,
            file_rows=whole_file.rows,
            file_rejected=whole_file.rejected,
        )
        (self.folder / "description.json").write_text(description.model_dump_json(), "utf-8")
        for path in self.folder.iterdir():
            flush(path)
