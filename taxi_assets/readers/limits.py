"""What a file may not exceed. The TLC's largest are 2.8 GB, 24 million rows and 25 columns."""

from taxi_assets.errors import Cause, Refusal

FILE_BYTES = 20 * 10**9
UNPACKED_BYTES = 40 * 10**9
ROWS = 200_000_000
COLUMNS = 500
LINE_BYTES = 100_000
SHEET_CELLS = 60_000_000
# Trip records pack about sixfold, so this stops a packed bomb long before UNPACKED_BYTES would.
PACKING_RATIO = 100
_ALWAYS_UNPACKED_BYTES = 200 * 10**6


def enforce(amount: int, limit: int, what: str) -> None:
    if amount > limit:
        raise Refusal(
            Cause.TOO_LARGE,
            f"It is past the limit of {limit:,} {what}.",
            "Check that this is a file of trips; if it is, split it and load the parts.",
        )


def enforce_unpacked(unpacked: int, packed: int) -> None:
    limit = min(UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, packed * PACKING_RATIO))
    enforce(unpacked, limit, "bytes unpacked, for a file of its size")
