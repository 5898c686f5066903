"""Writing a workbook's sheets as CSV. It runs as a script, in a process that can be ended.

    excel_worker.py WORKBOOK FOLDER MOST_SHEETS MOST_CELLS MOST_BYTES

It prints its process id, and then one JSON object: the `sheets` that it wrote to FOLDER as
sheet0.csv and so on, each with its last row; or the `limit` that was passed; or what is `corrupt`;
or an `os_error`. It imports nothing of ours, so that it starts at once.
"""

import csv
import json
import os
import signal
import sys
from pathlib import Path
from typing import TextIO

from python_calamine import CalamineWorkbook, CellError


class _PastLimit(Exception):
    pass


class _OneLineEach:
    """Keeps line numbers equal to row numbers, by flattening a cell's line breaks."""

    def __init__(self, target: TextIO, room: int) -> None:
        self._target = target
        self.room = room

    def write(self, row: str) -> None:
        self.room -= len(row)
        if self.room < 0:
            raise _PastLimit("bytes")
        self._target.write(row[:-2].replace("\r", " ").replace("\n", " ") + "\n")


def _write_sheets(
    path: Path, folder: Path, most_sheets: int, most_cells: int, room: int
) -> dict[str, int]:
    last_rows = {}
    with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
        if len(workbook.sheet_names) > most_sheets:
            raise _PastLimit("sheets")
        for number, name in enumerate(workbook.sheet_names):
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            with (folder / f"sheet{number}.csv").open("w", encoding="utf-8", newline="") as out:
                lines = _OneLineEach(out, room)
                if sheet.end:
                    last_row, last_column = sheet.end
                    if (last_row + 1) * (last_column + 1) > most_cells:
                        raise _PastLimit("cells")
                    csv.writer(lines).writerows(
                        [cell.value if type(cell) is CellError else cell for cell in row]
                        for row in sheet.iter_rows(preserve_errors=True)
                    )
            room, last_rows[name] = lines.room, sheet.end[0] + 1 if sheet.end else 0
            del sheet  # or two sheets would be in memory at once
        return last_rows


def _outcome(path: str, folder: str, *limits: str) -> dict[str, object]:
    try:
        return {"sheets": _write_sheets(Path(path), Path(folder), *map(int, limits))}
    except _PastLimit as error:
        return {"limit": str(error)}
    except MemoryError:
        return {"limit": "memory"}
    except BaseException as error:  # a panic in calamine is not an Exception
        if isinstance(error, OSError) and error.errno:
            return {"os_error": [error.errno, error.strerror]}
        if "Cell limit exceeded" in str(error):  # calamine's own, which is higher than ours
            return {"limit": "cells"}
        return {"corrupt": str(error)}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # calamine aborts when refused memory
    print(os.getpid(), flush=True)
    print(json.dumps(_outcome(*sys.argv[1:])))
