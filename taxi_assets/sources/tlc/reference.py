"""Reading the TLC's zone lookup and its monthly report."""

import csv
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from taxi_assets.contracts.model import MAX_TEXT_LENGTH, plain_name
from taxi_assets.errors import TaxiError
from taxi_assets.months import MONTH


def read_zone_lookup(file: Path) -> list[dict[str, Any]]:
    """Every name stays text, `N/A` included."""
    zones = [
        {
            name: row.get(plain_name(name))
            for name in ("location_id", "borough", "zone", "service_zone")
        }
        for row in _rows(file)
    ]
    ids = [int(text) for zone in zones if _is_a_count(text := str(zone["location_id"]).strip())]
    if not zones or len(set(ids)) < len(zones) or None in zones[0].values():
        raise TaxiError(
            "It is not a zone lookup: it needs LocationID, Borough, Zone and service_zone, and "
            "each id once."
        )
    return [zone | {"location_id": number} for zone, number in zip(zones, ids, strict=True)]


def read_monthly_report(file: Path, figures: Mapping[str, str]) -> list[dict[str, Any]]:
    """`figures` are the columns to keep, with their types. A line with no trips is left out."""
    found = {}
    for row in _rows(file):
        # Some versions have `Year/Month`, with a day after each month.
        month = re.sub(r"(?<=^\d{4}-\d\d)-01\b.*", "", _first(row, "monthyear", "yearmonth"))
        kind = _first(row, "licenseclass")
        values = {name: _number(_first(row, plain_name(name)), of) for name, of in figures.items()}
        if MONTH.fullmatch(month) and kind.isascii() and values["trips_per_day"] is not None:
            key = {"report_month": month, "license_class": kind[:60]}
            found[month, kind[:60].lower()] = key | values
    if not found:
        raise TaxiError(
            "It is not the monthly report: it needs Month/Year, License Class and Trips Per Day."
        )
    return list(found.values())


def _first(row: dict[str, str], *names: str) -> str:
    return next((row[name].strip() for name in names if name in row), "")


def _number(text: str, column_type: str) -> int | Decimal | None:
    """The TLC writes a dash where it has no figure."""
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text := re.sub(r"[,$%]", "", text)):
        return None
    return round(Decimal(text)) if column_type == "BIGINT" else round(Decimal(text), 2)


def _is_a_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 10


def _rows(file: Path) -> Iterator[dict[str, str]]:
    with file.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        try:
            for row in csv.DictReader(lines, restval=""):
                yield {
                    plain_name(name): text[:MAX_TEXT_LENGTH] for name, text in row.items() if name
                }
        except csv.Error as error:
            raise TaxiError(f"It is not a CSV file: {error}.") from None
