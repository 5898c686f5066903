"""Archives: a user's zip, and the `.parts` archive that stands for a folder of part files."""

import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.readers import limits
from taxi_assets.readers.naming import ZIP_SUFFIX
from taxi_assets.readers.source_file import FETCH_AGAIN, no_rows
from taxi_assets.readers.text_stream import packed_suffix
from taxi_assets.storage.objects import Place

_UNIX = 3
_NOT_DATA = re.compile(
    r"(?i)(^|/)(__MACOSX/|(\.|_SUCCESS|readme|licen[cs]e|thumbs\.db|desktop\.ini)[^/]*$)"
    r"|\.(pdf|md|html?|docx?|rtf|png|jpe?g)$"
)
_TABLE_LOG = re.compile(r"(^|/)(_delta_log|\.hoodie)/|\.metadata\.json$")


def write_archive(parts: Mapping[str, Place], target: Path) -> None:
    """An uncompressed zip. The same names and bytes give the same archive, on any system."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, path in sorted(parts.items()):
            entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            entry.create_system, entry.file_size = _UNIX, path.stat().st_size
            with path.open("rb") as source, archive.open(entry, "w") as packed:
                shutil.copyfileobj(source, packed, 1 << 20)


def unpack_archive(path: Path) -> dict[str, Path]:
    with _opened(path, "archive of part files", "Load the folder of parts again.") as archive:
        entries = archive.infolist()
        if any(entry.compress_type or entry.flag_bits & 1 for entry in entries):
            raise zipfile.BadZipFile("its parts are compressed or encrypted")
        return _unpack(archive, entries, path)


def unpack_zip(path: Path) -> dict[str, Path]:
    """Its files, less documents and what the packing program added."""
    with _opened(path, "zip archive", FETCH_AGAIN) as archive:
        entries = [
            entry
            for entry in sorted(archive.infolist(), key=lambda entry: entry.filename)
            if entry.file_size and not _NOT_DATA.search(entry.filename)
        ]
        limits.enforce(len(entries), limits.FILES_IN_A_ZIP, "files in an archive")
        if not entries:
            raise no_rows()
        if len({entry.filename for entry in entries}) < len(entries):
            raise zipfile.BadZipFile("two of its files have the same name")
        for entry in entries:
            if entry.flag_bits & 1:
                raise _unpack_it_first("It is protected by a password.")
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                # Python unpacks the other methods with no bound on memory, or not at all.
                raise _unpack_it_first("It is compressed by a method other than Deflate.")
            if _TABLE_LOG.search(entry.filename) or entry.filename == "[Content_Types].xml":
                raise _unpack_it_first("It holds a table's log, or is a workbook.")
            with archive.open(entry) as packed:
                # The limit on unpacking would apply twice over.
                if packed_suffix(packed.read(4)) or entry.filename.lower().endswith(ZIP_SUFFIX):
                    raise _unpack_it_first(f"Its file {entry.filename[:200]} is itself compressed.")
        return _unpack(archive, entries, path)


@contextmanager
def _opened(path: Path, what: str, next_step: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        problem = f"It is not a readable {what}, or was only partly received: {first_line(error)}."
        raise Refusal(Cause.CORRUPT, problem, next_step) from None


def _unpack(
    archive: zipfile.ZipFile, entries: list[zipfile.ZipInfo], path: Path
) -> dict[str, Path]:
    """Each part gets a numbered folder, since a reader may write beside its file."""
    limits.enforce_unpacked(sum(entry.file_size for entry in entries), path.stat().st_size)
    parts = {}
    for number, entry in enumerate(entries):
        part = parts[entry.filename] = path.parent / "unpacked-parts" / str(number) / "part"
        part.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(entry) as packed, part.open("wb") as target:
            shutil.copyfileobj(packed, target, 1 << 20)
    return parts


def _unpack_it_first(problem: str) -> Refusal:
    return Refusal(Cause.TYPE, problem, "Unpack it, and load what it holds.")


def part_of(rows_by_part: Mapping[str, int], raw_id: int) -> str | None:
    """The name of the part that a row came from."""
    for name, rows in rows_by_part.items():
        if raw_id <= rows:
            return name
        raw_id -= rows
    return None
