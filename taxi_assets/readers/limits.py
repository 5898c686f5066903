"""What a file may not exceed. The TLC's largest are 2.8 GB, 24 million rows and 25 columns."""

from taxi_assets.errors import Cause, Refusal

FILE_BYTES = 20 * 10**9
UNPACKED_BYTES = 40 * 10**9
ROWS = 200_000_000
COLUMNS = 500
LINE_BYTES = 100_000
SHEETS = 250
FILES_IN_A_ZIP = 10_000
SHEET_CELLS = 60_000_000
# Trip records pack about sixfold, so this stops a packed bomb long before UNPACKED_BYTES would.
PACKING_RATIO = 100
_ALWAYS_UNPACKED_BYTES = 50 * 10**6
# A trip takes under 300 bytes. Rows are worked on many thousands at a time, so a few long ones
# are harmless, while a run of them would exhaust memory.
LONG_ROW_BYTES = 2_000
BYTES_IN_LONG_ROWS = 20 * 10**6
# Blank lines take as long to read as trips. The limit allows a whole Excel sheet of them.
EMPTY_LINES = 1_100_000


def too_large(limit: int, what: str) -> Refusal:
    return Refusal(
        Cause.TOO_LARGE,
        f"It is past the limit of {limit:,} {what}.",
        "Check that this is a file of trips; if it is, split it and load the parts.",
    )


def enforce(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise too_large(limit, what)


def most_unpacked(packed: int) -> int:
    return min(UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, packed * PACKING_RATIO))


def enforce_unpacked(unpacked: int, packed: int) -> None:
    enforce(unpacked, most_unpacked(packed), "bytes unpacked, for a file of its size")


def enforce_long_rows(total_bytes: int) -> None:
    enforce(total_bytes, BYTES_IN_LONG_ROWS, f"bytes in rows of over {LONG_ROW_BYTES:,} bytes")


def workbook_memory(packed: int) -> int:
    """A real sheet takes up to 30 times its file's size to read."""
    return 400 * 10**6 + 40 * packed


def workbook_cpu_seconds(packed: int) -> int:
    """A real sheet takes under a second for each megabyte."""
    return 10 + 5 * packed // 10**6
