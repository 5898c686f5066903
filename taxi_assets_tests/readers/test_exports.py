"""Trips as other tools and publishers save them, and the advice for files that cannot load."""

import csv
import json
import re

import pytest
import yaml

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError
from taxi_assets.storage.files import shipped
from taxi_assets_tests.readers.reading import assert_readable_from_bronze
from taxi_assets_tests.trips import as_csv, trip, trips

ROWS = trips(10)
TIMES = "2019-03-13 06:00:05,2019-03-13 06:10:05"


def as_r_does(delimiter):
    numbered = [{"": str(number)} | row for number, row in enumerate(ROWS, 1)]
    return as_csv(numbered, delimiter, quoting=csv.QUOTE_NONNUMERIC).removeprefix(f'""{delimiter}')


def as_socrata_does(rows, **options):
    columns = [{"name": "sid", "fieldName": ":sid"}]
    columns += [{"name": name, "fieldName": name.lower()} for name in ROWS[0]]
    meta = {"view": {"name": 'Taxi "data": [é]', "columns": columns}}
    data = [["row-1", *row.values()] for row in rows]
    return json.dumps({"meta": meta, "data": data}, default=str, ensure_ascii=False, **options)


FILES = {
    "trips_1.gz": as_csv(ROWS, "\t"),
    "trips.2024.gz": json.dumps(ROWS, default=str),
    "trips": as_csv(ROWS),
    "row_names.txt": as_r_does("\t"),
    "row_names_and_spaces.txt": as_r_does(" "),
    "surplus_field.csv": as_csv(ROWS).replace("\n", ",\n").replace(",\n", "\n", 1),
    "rows.json": as_socrata_does(ROWS),
    "rows.json.gz": "\ufeff" + as_socrata_does(ROWS, indent=2) + "\n",
    "split.json": json.dumps(
        {"columns": list(ROWS[0]), "index": [0], "data": [list(row.values()) for row in ROWS]},
        default=str,
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_export_gives_the_same_trips(read, name):
    read(name, FILES[name]).assert_are(ROWS)


def test_each_export_can_be_read_again_from_bronze(site):
    assert_readable_from_bronze(site, FILES, len(ROWS))


def test_json_row_of_another_length_is_not_read_by_position(read):
    found = read("rows.json", as_socrata_does([*ROWS, {"a": 1} | trip(11)]))
    assert found.rejections("raw_id") == [(11, "T002")]


@pytest.mark.parametrize(
    ("text", "bases"),
    [
        (f"dispatchBaseNum,pickupDateTime,dropOffDateTime\nB1,{TIMES}\n", [("B1", None)]),
        (
            "Pickup_DateTime,DropOff_datetime,Dispatching_base_number,Dispatching_base_num\n"
            f'{TIMES},"B1",""\n{TIMES},"B1","B2"\n',
            [("B1", None), ("B2", None)],
        ),
        (f"Pickup_DateTime,DropOff_datetime,Dispatching_base_number\n{TIMES},B1\n", [("B1", None)]),
        (
            "Dispatching_base_num,Pickup_date,Affiliated_base_num\nB1,2015-05-13 06:00:05,B3\n",
            [("B1", "B3")],
        ),
    ],
    ids=["Azure", "2018", "2018 without the empty column", "Uber"],
)
def test_bases_of_for_hire_layouts(read, text, bases):
    found = read("a.csv", text)
    assert found.fleet == "fhv"
    assert found.values("dispatching_base_num", "affiliated_base_number") == bases


def test_shared_ride_may_be_a_word(read):
    words = ["Y", "yes", "True", "1", "N", "no", "FALSE", ""]
    lines = [f"B1,{TIMES},{word}\n" for word in words]

    found = read(
        "a.csv", "dispatching_base_num,pickup_datetime,dropoff_datetime,SR_Flag\n" + "".join(lines)
    )

    assert found.values("sr_flag", "unknown_words") == [(1, None)] * 4 + [(None, None)] * 4


OLD_HVFHV = "hvfhs_license_num,dispatching_base_num,pickup_datetime,dropoff_datetime,PULocationID,"


def test_withdrawn_high_volume_layout_loads(site):
    text = f"{OLD_HVFHV}DOLocationID,SR_Flag\nHV3,B1,{TIMES},41,100,\nHV3,B1,{TIMES},41,7,1\n"

    site.load("head.csv", text)

    flags = site.sql("SELECT shared_match_flag FROM core.FhvhvTrip ORDER BY source_raw_id")
    assert flags == [(None,), ("Y",)]


def test_which_files_have_a_key():
    contracts = load_contracts()
    times = ["pickup_datetime", "dropoff_datetime"]

    assert {fleet for fleet, one in contracts.items() if one.has_key(times)} == {"yellow", "green"}
    assert contracts["fhvhv"].has_key(contracts["fhvhv"].required_columns)


def test_words_of_the_data_dictionary(read):
    payments = ["Flex Fare trip", "Credit card", "cash", "no_charge", "Dispute", "Unknown"]
    rates = ["Standard rate", "JFK", "Newark", "Nassau or Westchester", "Negotiated fare"]
    rows = [
        trip(
            number,
            payment_type=payment,
            RatecodeID=[*rates, "Group ride", "Null/unknown"][number],
            VendorID=["Creative Mobile Technologies, LLC", "VeriFone Inc."][number % 2],
            store_and_fwd_flag=["store and forward trip", "\\N"][number % 2],
            trip_type=["Street-hail", "Dispatch"][number % 2],
        )
        for number, payment in enumerate([*payments, "Voided trip"])
    ]

    found = read("a.csv", as_csv(rows).replace("tpep", "lpep"))
    assert found.values(
        "payment_type", "rate_code", "vendor_id", "store_and_fwd_flag", "trip_type"
    ) == [
        (number, rate, 1 + number % 2, ["Y", None][number % 2], 1 + number % 2)
        for number, rate in enumerate([1, 2, 3, 4, 5, 6, 99])
    ]


def with_header(names):
    return names + "\n" + ",".join("1" * len(names.split(","))) + "\n"


@pytest.mark.parametrize(
    ("content", "words", "advises_aliases"),
    [
        (
            with_header("Trip ID,Trip Start Timestamp,Trip Miles,Pickup Area,Fare,Tips,Trip Total"),
            "do not look like TLC trips",
            False,
        ),
        (with_header("station,rain,wind"), "do not look like TLC trips", False),
        (
            with_header("pickup,dropoff,passengers,distance,fare,tip,tolls,total,color"),
            "fare_amount; total_amount; .*It has: pickup, dropoff, passengers.*yellow.yaml",
            True,
        ),
        (
            with_header("id,vendor_id,pickup_datetime,dropoff_datetime,trip_duration"),
            "has no totals, so the rules cannot be applied.*TLC's months instead",
            False,
        ),
        (with_header(f"{OLD_HVFHV}DOLocationID,trip_miles"), "base_passenger_fare", False),
    ],
    ids=["Chicago", "weather", "short names", "no totals", "part of a key"],
)
def test_refusal_gives_advice_that_can_work(read, content, words, advises_aliases):
    said = str(read("a.csv", content).refusal)

    assert re.search(words, said)
    assert ("aliases" in said) == advises_aliases


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("a", bytes(range(256)), "type"), ("rows.json", as_socrata_does(ROWS)[:-30], "corrupt")],
    ids=["binary", "cut short"],
)
def test_bad_export_is_quarantined(site, name, content, cause):
    assert site.load(name, content).quarantined

    assert site.one("SELECT cause FROM landing.ImportFile") == cause


def unfilled(fields):
    del fields["columns"]["dispatching_base_num"]["filled_from"]
    del fields["columns"]["dispatching_base_number"]["in_core"]


def changed_contract(tmp_path, fleet, change):
    fields = yaml.safe_load((shipped("contracts") / f"{fleet}.yaml").read_text())
    change(fields)
    (tmp_path / f"{fleet}.yaml").write_text(yaml.safe_dump(fields, sort_keys=False))
    return load_contracts(tmp_path)[fleet]


@pytest.mark.parametrize(
    ("fleet", "change", "changes_rows"),
    [
        ("yellow", lambda fields: fields.pop("fleet_signs"), False),
        ("fhvhv", lambda fields: fields.pop("no_key_without"), True),
        ("fhv", unfilled, True),
    ],
)
def test_hash_follows_the_fields_that_change_rows(tmp_path, fleet, change, changes_rows):
    changed = changed_contract(tmp_path, fleet, change)

    assert (changed.hash != load_contracts()[fleet].hash) == changes_rows


def test_column_is_filled_only_from_one_of_its_type(tmp_path):
    def change(fields):
        unfilled(fields)
        fields["columns"]["dispatching_base_num"]["filled_from"] = "sr_flag"

    with pytest.raises(TaxiError, match="filled_from: must name a TEXT column"):
        changed_contract(tmp_path, "fhv", change)
