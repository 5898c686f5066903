"""Telling a file's format, and opening it with that format's reader."""

import codecs
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from taxi_assets.contracts.model import Contract, Format
from taxi_assets.errors import Cause, Refusal
from taxi_assets.files import PARQUET_MARK
from taxi_assets.readers.csv_file import CsvFile
from taxi_assets.readers.excel_file import ExcelFile
from taxi_assets.readers.json_file import JsonFile
from taxi_assets.readers.naming import PARTS_SUFFIX
from taxi_assets.readers.parquet_file import ParquetFile
from taxi_assets.readers.parts_file import PartsFile
from taxi_assets.readers.source_file import FETCH_AGAIN, SourceFile
from taxi_assets.readers.text_stream import TextStream

FileKind = Format | Literal["parts", "by_content"]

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


def format_of(name: str, expected: Collection[Format]) -> FileKind:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if suffix == PARTS_SUFFIX:
        return "parts"
    if not suffix or suffix[1:].isdigit():  # trips_1.gz, 000000_0, part.0
        return "by_content"
    found = _FORMATS.get(suffix)
    if found is None or found not in expected:
        accepted = ", ".join(known for known, kind in _FORMATS.items() if kind in expected)
        problem = f"{suffix[1:].upper()} files are not accepted."
        raise Refusal(Cause.TYPE, problem, f"Save it as one of: {accepted}.")
    return found


def open_source(
    path: Path, kind: FileKind, contracts: Collection[Contract], delimiter: str | None
) -> SourceFile:
    expected = {one for contract in contracts for one in contract.expected_formats}
    if kind == "parts":
        return PartsFile(
            path,
            contracts,
            lambda part, name: open_source(
                part, _part_format(name, expected), contracts, delimiter
            ),
        )
    with path.open("rb") as stream:
        start = stream.read(64)
    if kind == "by_content":
        kind = format_of(f"file{_suffix_by_content(path, start)}", expected)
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


def _part_format(name: str, expected: Collection[Format]) -> FileKind:
    kind = format_of(name, expected)
    return "by_content" if kind == "parts" else kind  # an archive never holds another


def _suffix_by_content(path: Path, start: bytes) -> str:
    if start.startswith(PARQUET_MARK):
        return ".parquet"
    try:
        text = TextStream(path).head.removeprefix(codecs.BOM_UTF8).lstrip()
    except Refusal as refusal:
        if refusal.cause != Cause.ENCODING:
            raise
        problem = "It has no extension, and is neither text nor Parquet."
        raise Refusal(Cause.TYPE, problem, "Give it its extension, or save it as CSV.") from None
    return ".json" if text.startswith((b"{", b"[")) else ".csv"
