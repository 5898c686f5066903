"""Reading the TLC's zone lookup and its monthly report."""

import csv
from collections.abc import Iterator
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


def read_monthly_report(file: Path) -> list[dict[str, Any]]:
    """A line with no figure, which the TLC writes as a dash, is left out."""
    found = {}
    for row in _rows(file):
        month, kind, trips = (
            row.get(name, "").strip() for name in ("monthyear", "licenseclass", "tripsperday")
        )
        if MONTH.fullmatch(month) and kind.isascii() and _is_a_count(trips.replace(",", "")):
            found[month, kind[:60].lower()] = {
                "report_month": month,
                "license_class": kind[:60],
                "trips_per_day": int(trips.replace(",", "")),
            }
    if not found:
        raise TaxiError(
            "It is not the monthly report: it needs Month/Year, License Class and Trips Per Day."
        )
    return list(found.values())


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
