"""The files of a zip, or of a folder of parts. Each goes through its own format's reader."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

import duckdb
import pyarrow.parquet as pq

from taxi_assets import sql
from taxi_assets.contracts.entity import AnyContract, fleets_among
from taxi_assets.contracts.model import Contract, plain_name
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers import limits
from taxi_assets.readers.csv_file import CsvFile
from taxi_assets.readers.header import Header, Schema, best_fitting, missing_columns
from taxi_assets.readers.naming import PARTS_SUFFIX
from taxi_assets.readers.parquet_file import corrupt
from taxi_assets.readers.raw_rows import RawRows, SourceColumn
from taxi_assets.readers.source_file import Reading, SourceFile, no_rows
from taxi_assets.runtime.reporter import Reporter

_NULL_IN_A_FOLDER_NAME = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")


@dataclass
class _Part:
    name: str
    path: Path
    source: SourceFile
    # Both by the column's position in the schema of the whole folder:
    positions: dict[int, int] = field(default_factory=dict)
    folder_values: dict[int, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class _PartRows:
    name: str
    rows: RawRows
    folder_values: dict[str, str | None]
    rows_before: int = 0


class PartsFile(SourceFile):
    """Its columns are those of all its parts, and the known ones among `name=value` folders."""

    suffix = PARTS_SUFFIX

    def __init__(
        self,
        parts: dict[str, Path],
        contracts: Collection[AnyContract],
        open_part: Callable[[Path, str], SourceFile],
    ) -> None:
        self._parts: list[_Part] = []
        for name, unpacked in parts.items():
            with _about_part(name):
                if unpacked.stat().st_size:
                    self._parts.append(_Part(name, unpacked, open_part(unpacked, name)))
        if not self._parts:
            raise no_rows()
        for part in self._parts:
            if part.source.passed_over:
                self.passed_over = _of_part(part.name, part.source.passed_over)
        self._merge_schemas(contracts)
        if fleets := fleets_among(contracts):
            self._check_required_columns(fleets)

    def read(self, reading: Reading) -> RawRows:
        layouts: dict[object, list[_PartRows]] = {}
        counts: dict[str, int] = {}
        total = 0
        label = f"Reading {reading.label}"
        # The reader of CSV parses a small part on one core. The others share one DuckDB.
        workers = 2 if all(isinstance(part.source, CsvFile) for part in self._parts) else 1
        with (
            reading.reporter.progress(label, len(self._parts), "parts") as advance,
            ThreadPoolExecutor(workers) as pool,
        ):
            try:
                results = [pool.submit(_read_part, part, reading) for part in self._parts]
                for part, result in zip(self._parts, results, strict=True):
                    with _about_part(part.name):
                        found = replace(result.result(), rows_before=total)
                        layouts.setdefault(_layout(part, found), []).append(found)
                        counts[part.name] = pq.read_metadata(found.rows.path).num_rows
                        total += counts[part.name]
                    limits.enforce(total, limits.ROWS, "rows")
                    advance(1)
                    if reading.max_rows and total >= reading.max_rows:
                        break
            finally:
                pool.shutdown(cancel_futures=True)
        if not total:
            raise no_rows()
        rows = _write_as_one(list(layouts.values()), reading)
        self.rows_by_part = counts
        return rows

    def typed_zones(self, position: int) -> set[str]:
        parts = [part for part in self._parts if position in part.positions]
        return {zone for one in parts for zone in one.source.typed_zones(one.positions[position])}

    def _merge_schemas(self, contracts: Collection[AnyContract]) -> None:
        known = {name: name for one in fleets_among(contracts) for name in one.fleet_words}
        for contract in contracts:
            known |= contract.columns_by_spelling
        layouts = dict.fromkeys(part.source.schema.names for part in self._parts)
        # Parts may spell a column differently, but two spellings in one part stay two columns.
        doubled = {
            column
            for names in layouts
            for column, count in Counter(known.get(plain_name(name)) for name in names).items()
            if count > 1
        }
        columns: dict[tuple[str, int], tuple[int, str, str]] = {}

        def position(name: str, kind: str, seen: Counter[str]) -> int:
            plain = plain_name(name)
            key = plain if known.get(plain) in doubled else known.get(plain, plain)
            seen[key] += 1
            return columns.setdefault((key, seen[key]), (len(columns), name, kind))[0]

        for part in self._parts:
            schema, seen = part.source.schema, Counter[str]()
            for at, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True)):
                part.positions[position(name, kind, seen)] = at
            present = {known.get(plain_name(name)) for name in schema.names}
            for folder in part.name.split("/")[:-1]:
                name, _, value = map(unquote, folder.partition("="))
                if known.get(plain_name(name)) not in {None, *present}:
                    is_null = value in _NULL_IN_A_FOLDER_NAME
                    part.folder_values[position(name, "text", seen)] = None if is_null else value
        limits.enforce(len(columns), limits.COLUMNS, "columns")
        _, names, types = zip(*columns.values(), strict=True)
        self.schema = Schema(names, types)

    def _check_required_columns(self, contracts: Collection[Contract]) -> None:
        """The other parts' columns must not hide that a part is incomplete, or another fleet's."""
        contract = best_fitting(self.schema.names, contracts)[0]
        if missing_columns(self.schema.names, contract):
            return  # the folder as a whole is refused for that
        layouts = {
            (*part.source.schema.names, *(self.schema.names[at] for at in part.folder_values)): part
            for part in self._parts
        }
        for names, part in layouts.items():
            if missing := missing_columns(names, contract):
                raise Refusal(
                    Cause.SCHEMA,
                    f"Its part {part.name} lacks columns that {contract.fleet} trips require and "
                    f"its other parts have: {'; '.join(missing)}.",
                    "Move the parts that differ to a folder of their own, and load both folders.",
                )


@contextmanager
def _about_part(name: str) -> Iterator[None]:
    """An empty part is passed over; any other refusal stops the folder, and names the part."""
    try:
        yield
    except Refusal as refusal:
        if refusal.cause != Cause.EMPTY:
            raise _of_part(name, refusal) from None


def _of_part(name: str, refusal: Refusal) -> Refusal:
    problem = f"Its part {name} cannot be loaded. {refusal.problem}"
    return Refusal(refusal.cause, problem, refusal.next_step)


def _read_part(part: _Part, reading: Reading) -> _PartRows:
    quiet = Reporter()  # the folder has one progress bar, not one for each part
    wanted = reading.header.positions
    positions = {name: part.positions[at] for name, at in wanted.items() if at in part.positions}
    own = replace(
        reading,
        header=Header(positions, []),
        pickup=reading.pickup if reading.pickup in positions else next(iter(positions)),
        target=part.path.with_name("raw_rows.parquet"),
        reporter=quiet,
    )
    with reading.reporter.on_stop(quiet.stop):
        rows = part.source.read(own)
    # A Parquet column with no value has no type, so it cannot disagree with another part's.
    types = part.source.schema.types
    typed = {name: rows.columns[name] for name, at in positions.items() if types[at] != "null"}
    values = {
        name: part.folder_values[at] for name, at in wanted.items() if at in part.folder_values
    }
    return _PartRows(part.name, replace(rows, columns=typed), values)


def _layout(part: _Part, found: _PartRows) -> object:
    """Parts of one layout are scanned together, and told apart by DuckDB's `file_index`."""
    hides_file_index = "file_index" in map(str.lower, part.source.schema.names)
    return (
        part.name if hides_file_index else part.source.schema,
        found.rows.is_rewritten,
        tuple(found.rows.columns.items()),
        tuple(found.folder_values),
    )


def _write_as_one(layouts: list[list[_PartRows]], reading: Reading) -> RawRows:
    columns = {}
    for name in reading.header.positions:
        kinds = {one.rows.columns[name].kind for one, *_ in layouts if name in one.rows.columns}
        if any(name in one.folder_values for one, *_ in layouts):
            kinds.add("text")
        kind = kinds.pop() if len(kinds) == 1 else "text"
        columns[name] = SourceColumn(sql.identifier(name), kind)
    query = sql.render(
        "duckdb/raw_rows_of_parts", layouts=layouts, columns=columns, batch_id=reading.batch_id
    )
    if reading.max_rows:
        query = f"FROM ({query}) WHERE raw_id <= {reading.max_rows}"
    try:
        sql.write_parquet(reading.db, query, reading.target)
    except duckdb.Error:
        reading.reporter.pause()
        _raise_if_corrupt([part for parts in layouts for part in parts])
        raise
    return RawRows(reading.target, columns, is_rewritten=True)


def _raise_if_corrupt(parts: list[_PartRows]) -> None:
    """Tell a damaged part from a full disk: only the first also fails a plain scan."""
    with sql.connect() as fresh:
        for part in parts:
            with _about_part(part.name):
                try:
                    sql.one_row(fresh, f"SELECT max(hash(COLUMNS(*))) FROM ({part.rows.query})")
                except duckdb.Error as error:
                    raise corrupt(str(error).replace(str(part.rows.path), "the part")) from None
