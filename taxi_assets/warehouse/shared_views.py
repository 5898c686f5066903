"""The views that serve every fleet, in SQL that both warehouses run."""

from collections.abc import Callable, Iterable

from taxi_assets import sql
from taxi_assets.contracts.model import Contract

ALL_TRIPS = "mart.AllTrips"
LICENSES = {"HV0002": "Juno", "HV0003": "Uber", "HV0004": "Via", "HV0005": "Lyft"}
# From the TLC's data dictionaries. Each table has a column of the trips, and `name`.
CODE_TABLES: dict[str, tuple[str, dict[int, str] | dict[str, str]]] = {
    "reference.PaymentType": (
        "payment_type",
        {
            0: "Flex fare",
            1: "Credit card",
            2: "Cash",
            3: "No charge",
            4: "Dispute",
            5: "Unknown",
            6: "Voided trip",
        },
    ),
    "reference.RateCode": (
        "rate_code",
        {
            1: "Standard rate",
            2: "JFK",
            3: "Newark",
            4: "Nassau or Westchester",
            5: "Negotiated fare",
            6: "Group ride",
            99: "Unknown",
        },
    ),
    "reference.Vendor": (
        "vendor_id",
        {
            1: "Creative Mobile Technologies",
            2: "Curb Mobility",
            3: "DDS",  # in the earliest files, and no longer in the dictionary
            6: "Myle Technologies",
            7: "Helix",
        },
    ),
    "reference.HvfhsLicense": ("hvfhs_license_num", LICENSES),
}


def code_table_query(table: str) -> str:
    column, names = CODE_TABLES[table]
    return sql.render("code_table", column=column, names=names)


def all_trips_query(
    cores: Iterable[tuple[Contract, str]], zones: str, quoted: Callable[[str], str]
) -> str:
    """`cores` has each fleet's core table, and `zones` the lookup, as things to select from."""
    codes = dict(CODE_TABLES.values())
    return sql.render("all_trips", cores=cores, zones=zones, quoted=quoted, codes=codes)
