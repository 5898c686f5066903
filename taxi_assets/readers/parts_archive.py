"""The `.parts` archive that stands for a folder of part files, and tracing a row to its part."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from taxi_assets.errors import Cause, Refusal, first_line
from taxi_assets.object_storage import Place
from taxi_assets.readers import limits

_UNIX = 3


def write_archive(parts: Mapping[str, Place], target: Path) -> None:
    """An uncompressed zip. The same names and bytes give the same archive, on any system."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, path in sorted(parts.items()):
            entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            entry.create_system, entry.file_size = _UNIX, path.stat().st_size
            with path.open("rb") as source, archive.open(entry, "w") as packed:
                shutil.copyfileobj(source, packed, 1 << 20)


def unpack_archive(path: Path, folder: Path) -> dict[str, Path]:
    """Each part gets a numbered folder, since a reader may write beside its file."""
    parts = {}
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            if any(entry.compress_type or entry.flag_bits & 1 for entry in entries):
                raise zipfile.BadZipFile("its parts are compressed or encrypted")
            limits.enforce_unpacked(sum(e.file_size for e in entries), path.stat().st_size)
            for number, entry in enumerate(entries):
                part = parts[entry.filename] = folder / str(number) / "part"
                part.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry) as packed, part.open("wb") as target:
                    shutil.copyfileobj(packed, target, 1 << 20)
    except (zipfile.BadZipFile, EOFError, NotImplementedError, UnicodeError) as error:
        problem = f"It is not a readable archive of part files: {first_line(error)}."
        raise Refusal(Cause.CORRUPT, problem, "Load the folder of parts again.") from None
    return parts


def part_of(rows_by_part: Mapping[str, int], raw_id: int) -> str | None:
    """The name of the part that a row came from."""
    for name, rows in rows_by_part.items():
        if raw_id <= rows:
            return name
        raw_id -= rows
    return None
