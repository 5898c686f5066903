"""Telling a file's format, and opening it with that format's reader."""

import codecs
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from taxi_assets.contracts.entity import AnyContract
from taxi_assets.contracts.model import Format
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.naming import PARTS_SUFFIX, ZIP_SUFFIX
from taxi_assets.readers.parquet_file import ParquetFile
from taxi_assets.readers.parts_archive import unpack_archive, unpack_zip
from taxi_assets.readers.source_file import FETCH_AGAIN, SourceFile
from taxi_assets.readers.text_stream import COMPRESSIONS, XML_START, TextStream
from taxi_assets.storage.files import PARQUET_MARK

FileKind = Format | Literal["parts", "zip", "by_content"]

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
    ".xls": "excel",
    ".xml": "xml",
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
    path = Path(name.lower())
    suffix = Path(path.stem).suffix if path.suffix in COMPRESSIONS else path.suffix
    if suffix in (PARTS_SUFFIX, ZIP_SUFFIX):
        return "parts" if suffix == PARTS_SUFFIX else "zip"
    if not suffix or suffix[1:].isdigit():  # trips_1.gz, 000000_0, part.0
        return "by_content"
    found = _FORMATS.get(suffix)
    if found is None or found not in expected:
        accepted = ", ".join(known for known, kind in _FORMATS.items() if kind in expected)
        problem = f"{suffix[1:].upper()} files are not accepted."
        raise Refusal(Cause.TYPE, problem, f"Save it as one of: {accepted}.")
    return found


def open_source(
    path: Path, kind: FileKind, contracts: Collection[AnyContract], delimiter: str | None
) -> SourceFile:
    start = _start(path)
    if kind == "parquet" and start.startswith(PARQUET_MARK):
        return ParquetFile(path)
    # Imported late, since the usual file needs none of them.
    from taxi_assets.readers.csv_file import CsvFile
    from taxi_assets.readers.excel_file import WORKBOOK_MARKS, ExcelFile
    from taxi_assets.readers.json_file import JsonFile
    from taxi_assets.readers.parts_file import PartsFile
    from taxi_assets.readers.xml_file import XmlFile

    expected = {one for contract in contracts for one in contract.expected_formats}

    def open_part(part: Path, name: str) -> SourceFile:
        return open_source(part, _part_format(name, expected), contracts, delimiter)

    if kind == "parts":
        return PartsFile(unpack_archive(path), contracts, open_part)
    if kind == "zip":
        parts = unpack_zip(path)
        (name, only), *others = parts.items()
        # Parquet is not read where it lies, since Bronze will have only the archive.
        is_plain = not others and "=" not in name and not _start(only).startswith(PARQUET_MARK)
        source = open_part(only, name) if is_plain else PartsFile(parts, contracts, open_part)
        source.suffix = ZIP_SUFFIX
        return source
    # Many programs export text under the name of a workbook.
    if kind == "by_content" or (kind == "excel" and not start.startswith(WORKBOOK_MARKS)):
        kind = format_of(f"file{_suffix_by_content(path, start)}", expected)
        return open_source(path, kind, contracts, delimiter)
    if kind == "excel":
        return ExcelFile(path, contracts)
    if kind == "xml" and XML_START.match(TextStream(path).head):
        return XmlFile(path)
    for mark, what in _IMPOSTORS.items():
        if start.lstrip().lower().startswith(mark.lower()):
            raise Refusal(
                Cause.TYPE,
                f"It is not what its name says: it is {what}.",
                "Give it the right extension, or download or export it again.",
            )
    if kind in ("parquet", "xml"):
        what = "a Parquet file" if kind == "parquet" else "XML"
        raise Refusal(Cause.TYPE, f"It is not {what}, though its name says so.", FETCH_AGAIN)
    return JsonFile(path) if kind == "json" else CsvFile(path, contracts, delimiter)


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(64)


def _part_format(name: str, expected: Collection[Format]) -> FileKind:
    kind = format_of(name, expected)
    return "by_content" if kind in ("parts", "zip") else kind  # an archive never holds another


def _suffix_by_content(path: Path, start: bytes) -> str:
    if start.startswith(PARQUET_MARK):
        return ".parquet"
    try:
        text = TextStream(path).head.removeprefix(codecs.BOM_UTF8).lstrip()
    except Refusal as refusal:
        if refusal.cause != Cause.ENCODING:
            raise
        problem = "Its extension does not tell its format, and it is neither text nor Parquet."
        raise Refusal(Cause.TYPE, problem, "Give it its extension, or save it as CSV.") from None
    if XML_START.match(text) and not text.lower().startswith((b"<html", b"<!doctype")):
        return ".xml"
    return ".json" if text.startswith((b"{", b"[")) else ".csv"
