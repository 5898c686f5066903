"""Loading the TLC's zone lookup."""

import csv
from typing import Any

from taxi_assets.contracts.model import MAX_TEXT_LENGTH, plain_name
from taxi_assets.errors import TaxiError
from taxi_assets.sources.tlc.base import ZONE_LOOKUP, Tlc
from taxi_assets.warehouse.base import Warehouse
from taxi_assets.warehouse.columns import ZONE_COLUMNS
from taxi_assets.worker import Worker


def load_zones(worker: Worker, warehouse: Warehouse, tlc: Tlc) -> list[dict[str, Any]]:
    """Every name stays text, `N/A` included."""
    folder = worker.new_folder()
    found = tlc.download(ZONE_LOOKUP, folder)
    zones = {}
    with next(folder.iterdir()).open(encoding="utf-8-sig", errors="replace", newline="") as lines:
        for row in csv.DictReader(lines, restval=""):
            values = {plain_name(name): value for name, value in row.items() if name}
            zone = {column.name: values.get(plain_name(column.name)) for column in ZONE_COLUMNS}
            number = str(zone["location_id"]).strip()
            if None in zone.values() or not number.isdecimal() or int(number) in zones:
                raise _not_a_lookup(found.location)
            texts = {name: str(value)[:MAX_TEXT_LENGTH] for name, value in zone.items()}
            zones[int(number)] = {**texts, "location_id": int(number)}
    if not zones:
        raise _not_a_lookup(found.location)
    warehouse.replace_zones(list(zones.values()))
    return list(zones.values())


def _not_a_lookup(location: str) -> TaxiError:
    return TaxiError(
        f"{location} is not a zone lookup: it needs LocationID, Borough, Zone and service_zone, "
        "and each id once. The zones are unchanged; check TAXIPIPELINE_API_BASE_URL."
    )
