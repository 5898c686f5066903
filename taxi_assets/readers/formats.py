"""Telling a file's format, and opening it with that format's reader."""

from collections.abc import Collection
from pathlib import Path

from taxi_assets.contracts.model import Contract, Format
from taxi_assets.errors import Cause, Refusal
from taxi_assets.files import PARQUET_MARK
from taxi_assets.readers.csv_file import CsvFile
from taxi_assets.readers.excel_file import ExcelFile
from taxi_assets.readers.json_file import JsonFile
from taxi_assets.readers.parquet_file import ParquetFile
from taxi_assets.readers.source_file import FETCH_AGAIN, SourceFile

_FORMATS: dict[str, Format] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".xlsx": "excel",
}
# How files begin that are often saved under a name that says otherwise.
_IMPOSTORS = {
    PARQUET_MARK: "a Parquet file",
    b"pk\x03\x04": "a zip archive or an Excel workbook",
    b"<?xml": "XML, such as a server's error reply",
    b"<!doctype": "a web page",
    b"<html": "a web page",
}


def format_of(name: str, expected: Collection[Format]) -> Format:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    found = _FORMATS.get(suffix)
    if found is None or found not in expected:
        accepted = ", ".join(known for known, kind in _FORMATS.items() if kind in expected)
        kind = f"{suffix[1:].upper()} files are" if suffix else "Files with no extension are"
        raise Refusal(Cause.TYPE, f"{kind} not accepted.", f"Save it as one of: {accepted}.")
    return found


def open_source(
    path: Path, kind: Format, contracts: Collection[Contract], delimiter: str | None
) -> SourceFile:
    with path.open("rb") as stream:
        start = stream.read(64)
    if kind == "parquet" and start.startswith(PARQUET_MARK):
        return ParquetFile(path)
    if kind == "excel":
        return ExcelFile(path, contracts)
    for mark, what in _IMPOSTORS.items():
        if start.lstrip().lower().startswith(mark.lower()):
            raise Refusal(
                Cause.TYPE,
                f"It is not what its name says: it is {what}.",
                "Give it the right extension, or download or export it again.",
            )
    if kind == "parquet":
        raise Refusal(Cause.TYPE, "It is not a Parquet file, though its name says so.", FETCH_AGAIN)
    return JsonFile(path) if kind == "json" else CsvFile(path, contracts, delimiter)
