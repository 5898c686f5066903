"""What a file's name says: its fleet, its month, and whether it is the TLC's own."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal

OFFICIAL_SUFFIXES = (".parquet", ".csv.gz", ".csv", ".csv.bz2", ".csv.zst", ".csv.zip", ".zip")
ZIP_SUFFIX = ".zip"
PARTS_SUFFIX = ".parts"  # of the archive that stands for a folder of part files


def named_month(name: str) -> str | None:
    """The one `YYYY-MM` in the name that no day follows."""
    found = set(re.findall(r"(?<!\d)((?:19|20)\d\d-(?:0\d|1[0-2]))(?!\d|-\d\d(?!\d))", name))
    return found.pop() if len(found) == 1 else None


def named_fleet(name: str, fleets: Iterable[str]) -> str | None:
    found = [fleet for fleet in fleets if re.search(rf"(?<![a-z]){fleet}(?![a-z])", name.lower())]
    return found[0] if len(found) == 1 else None


def is_official(name: str, contract: Contract) -> bool:
    month = named_month(name)
    return month is not None and any(
        name.lower() == contract.official_name(month, suffix) for suffix in OFFICIAL_SUFFIXES
    )


def check_pattern(name: str, pattern: str | None) -> None:
    if pattern and not fits_pattern(name, pattern):
        raise Refusal(
            Cause.NAME,
            f"Its name does not fit {pattern}, the contract's file_name_pattern.",
            "Rename it and load it again, or run `taxi quarantine release {batch}` to take it as "
            "it is.",
        )


def fits_pattern(name: str, pattern: str) -> bool:
    return fnmatchcase(name.lower(), pattern.lower())


def check_name(name: str, contract: Contract) -> None:
    month, months = named_month(name), contract.months
    if month and month not in months:
        raise Refusal(
            Cause.NAME,
            f"Its name says {month}, and {contract.fleet} months run from {months[0]} to "
            f"{months[-1]}.",
            "Rename it and load it again, or run `taxi quarantine release {batch}` to go by its "
            "pickups.",
        )
