"""The views that serve every fleet, in SQL that both warehouses run."""

from collections.abc import Callable, Iterable, Sequence

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.warehouse.columns import TableColumn

ALL_TRIPS, ZONE_MONTHS, RULES = "mart.AllTrips", "mart.ZoneMonth", "ops.Rule"
AIRPORTS = {1: "Newark", 132: "JFK", 138: "LaGuardia"}  # by zone
LICENSES = {"HV0002": "Juno", "HV0003": "Uber", "HV0004": "Via", "HV0005": "Lyft"}
# Each company's bases, from the NYC Taxi & Limousine Commission's "TLC Trip Records User Guide".
_BASES = {
    "Juno": "B02907 B02908 B02914 B03035",
    "Lyft": "B02510 B02844",
    "Uber": "B02395 B02404 B02512 B02598 B02617 B02682 B02764 B02765 B02835 B02836 B02864 B02865 "
    "B02866 B02867 B02869 B02870 B02871 B02872 B02875 B02876 B02877 B02878 B02879 B02880 B02882 "
    "B02883 B02884 B02887 B02888 B02889",
    "Via": "B02800 B03136",
}
COMPANY_OF_BASE = {base: name for name, bases in _BASES.items() for base in bases.split()}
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
    "reference.HvfhsBase": ("dispatching_base_num", COMPANY_OF_BASE),
}

_NAME, _MONEY = "VARCHAR(255)", "DECIMAL(18,2)"
ALL_TRIPS_COLUMNS = [
    TableColumn("fleet", "VARCHAR(20)", "yellow, green, fhv or fhvhv"),
    TableColumn("operator", _NAME, "The company, such as Uber, or else the fleet's title"),
    TableColumn("source_month", "CHAR(7)", "The month that its file belongs to"),
    TableColumn("trip_id", "BIGINT", "As in the fleet's core table"),
    TableColumn("pickup_datetime", "DATETIME2(3)", "When the trip began, New York's clock"),
    TableColumn("dropoff_datetime", "DATETIME2(3)", "When the trip ended, New York's clock"),
    TableColumn("trip_duration_minutes", "DECIMAL(14,2)", "True across the clock changes"),
    *(
        column
        for end in ("pickup", "dropoff")
        for column in (
            TableColumn(f"{end}_zone_id", "INT", f"The TLC's zone of the {end}"),
            TableColumn(f"{end}_borough", _NAME, f"The borough of the {end}"),
            TableColumn(f"{end}_zone", _NAME, f"The name of the {end}'s zone"),
        )
    ),
    TableColumn("passenger_count", "INT", "Passengers, as entered by the driver"),
    TableColumn("distance", "DECIMAL(18,3)", "Miles"),
    TableColumn("fare", _MONEY, "The fare before tips, tolls, taxes and fees, in dollars"),
    TableColumn("tips", _MONEY, "Recorded tips; those in cash are not"),
    TableColumn("revenue", _MONEY, "All that was charged, with recorded tips"),
    TableColumn("congestion_surcharge", _MONEY, "New York State's congestion surcharge, from 2019"),
    TableColumn("cbd_congestion_fee", _MONEY, "The Congestion Relief Zone fee, from 2025"),
    TableColumn("airport_fee", _MONEY, "The fee for a trip at an airport"),
    TableColumn("vendor", _NAME, "The company that recorded a taxi's trip"),
    TableColumn("payment_type", _NAME, "Such as Credit card or Cash"),
    TableColumn("rate_code", _NAME, "Such as Standard rate or JFK"),
    TableColumn("quality_flags", _NAME, "The codes of its flags; NULL if it has none"),
    TableColumn("tolls", _MONEY, "Tolls"),
    TableColumn("driver_pay", _MONEY, "The driver's pay, without tolls or tips; HVFHV only"),
    TableColumn("wait_minutes", "DECIMAL(14,2)", "From the request to the pickup; HVFHV only"),
    TableColumn("is_shared", "BIT", "Whether the ride was shared; NULL where no file says"),
    TableColumn("airport", _NAME, "JFK, LaGuardia or Newark: the pickup's, or else the dropoff's"),
]
_OF_ALL_TRIPS = {column.name: column for column in ALL_TRIPS_COLUMNS}
_GROUPS = "fleet operator source_month pickup_zone_id pickup_borough pickup_zone"
_SUMS = "distance revenue fare tips tolls congestion_surcharge cbd_congestion_fee airport_fee"
ZONE_MONTHS_COLUMNS = [
    *(_OF_ALL_TRIPS[name] for name in _GROUPS.split()),
    TableColumn("trips", "BIGINT", "Trips in core that were not reversed"),
    *(_OF_ALL_TRIPS[name] for name in _SUMS.split()),
    TableColumn("other_charges", _MONEY, "The rest of the revenue: extras, taxes and surcharges"),
    _OF_ALL_TRIPS["driver_pay"],
]


def code_table_query(table: str) -> str:
    column, names = CODE_TABLES[table]
    return sql.render("code_table", column=column, names=names)


def all_trips_query(
    cores: Iterable[tuple[Contract, str]], zones: str, quoted: Callable[[str], str]
) -> str:
    """`cores` has each fleet's core table, and `zones` the lookup, as things to select from."""
    codes = dict(CODE_TABLES.values())
    return sql.render(
        "all_trips",
        cores=cores,
        zones=zones,
        quoted=quoted,
        codes=codes,
        airports=AIRPORTS,
        is_t_sql=quoted is sql.bracketed,
    )


def rules_query(contracts: Iterable[Contract], quoted: Callable[[str], str]) -> str:
    rows: list[Sequence[str | None]] = []
    for contract in contracts:
        rules = [(code, "rule", one.reject_when) for code, one in contract.rules.items()]
        flags = [(code, "flag", one.flag_when) for code, one in contract.flags.items()]
        for code, kind, condition in [*rules, *flags]:
            one = contract.rules.get(code) or contract.flags[code]
            described = one.name, kind, condition.strip(), one.reason, f"{one.tolerance:.8f}"
            rows.append((contract.fleet, code, *described))
    is_t_sql = quoted is sql.bracketed
    return sql.render("rules", rows=rows or [[None] * 7], quoted=quoted, is_t_sql=is_t_sql)


def zone_months_query(all_trips: str) -> str:
    return sql.render("zone_months", trips=all_trips)
