"""Writing a Delta export's Parquet files from the view `exported`, by month and fleet."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from taxi_assets import sql
from taxi_assets.errors import TaxiError

# The values of source_month and of fleet, as far as the rows have those columns.
Part = tuple[str | None, ...]

NAME_PREFIX = "taxi-export-"


@dataclass(frozen=True)
class WrittenFile:
    path: Path
    part: Part
    rows: int


def write_each(
    db: sql.Duck, folder: Path, keys: list[str], parts: Collection[Part]
) -> list[WrittenFile]:
    files, name = [], f"{NAME_PREFIX}{uuid.uuid4().hex}.parquet"
    for part in parts:
        pairs = list(zip(keys, part, strict=True))
        path = folder.joinpath(*(f"{key}={value}" for key, value in pairs), name)
        path.parent.mkdir(parents=True)
        wanted = " AND ".join(f"{key} = {sql.literal(value)}" for key, value in pairs)
        copy = f"COPY (FROM exported WHERE {wanted}) TO {sql.literal(path)} (USE_TMP_FILE false)"
        if count := sql.one_row(db, copy)[0]:
            files.append(WrittenFile(path, part, count))
    return files


def write_at_once(db: sql.Duck, folder: Path, keys: list[str]) -> list[WrittenFile]:
    # By default, each thread gathers half a million rows before it writes any.
    db.execute("SET partitioned_write_flush_threshold = 20000")
    name = f"{NAME_PREFIX}{uuid.uuid4().hex}"
    target, options = folder / f"{name}.parquet", "USE_TMP_FILE false"
    if keys:
        target = folder
        options = (
            f"PARTITION_BY ({', '.join(map(sql.identifier, keys))}), WRITE_PARTITION_COLUMNS, "
            f"FILENAME_PATTERN '{name}-{{i}}'"
        )
    copy = f"COPY exported TO {sql.literal(target)} (FORMAT parquet, RETURN_STATS, {options})"
    files = [
        WrittenFile(
            Path(one["filename"]), tuple(one["partition_keys"][k] for k in keys), one["count"]
        )
        for one in sql.records(db, copy)
    ]
    if any("" in file.part for file in files):
        raise TaxiError(
            f"Delta would read an empty {' or '.join(keys)} as NULL. Give those rows a value in "
            "the query."
        )
    return files
