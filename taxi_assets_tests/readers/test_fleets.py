"""Which fleet a file's trips belong to."""

import json

import pytest

from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import Refusal
from taxi_assets.readers.fleets import choose_contract, fleets_in, rows_of
from taxi_assets.readers.header import match_header
from taxi_assets.readers.parts_archive import write_archive
from taxi_assets_tests.readers.reading import read_file
from taxi_assets_tests.trips import as_csv, trip, trips

CONTRACTS = load_contracts()
ALL = list(CONTRACTS.values())
TIMES = "pickup_datetime dropoff_datetime"
ZONES = "PULocationID DOLocationID"
NINE = f"vendor_id {TIMES} passenger_count trip_distance {ZONES} fare_amount total_amount"
OLD_HVFHV = f"hvfhs_license_num dispatching_base_num {TIMES} {ZONES} SR_Flag"
HVFHV = f"{OLD_HVFHV} request_datetime trip_miles base_passenger_fare"


def prefixed(prefix):
    return NINE.replace(TIMES, f"{prefix}_pickup_datetime {prefix}_dropoff_datetime")


@pytest.mark.parametrize(
    ("names", "file_name", "fleet"),
    [
        (HVFHV, "2023_High_Volume_FHV_Trip_Data_20260218.csv", "fhvhv"),
        (OLD_HVFHV, "head.csv", "fhvhv"),
        (OLD_HVFHV.removeprefix("hvfhs_license_num "), "fhvhv.csv", "fhv"),
        ("Dispatching_base_num Pickup_date locationID", "a.csv", "fhv"),
        (prefixed("tpep"), "green.csv", "yellow"),
        (prefixed("tpep") + " ehail_fee trip_type", "a.csv", "yellow"),
        (prefixed("lpep"), "yellow.csv", "green"),
        (NINE + " trip_type ehail_fee", "a.csv", "green"),
        (NINE + " imp_surcharge airport_fee", "a.csv", "yellow"),
        (OLD_HVFHV, "2019_High_Volume_FHV_Trip_Data.csv", "fhvhv"),
        (prefixed("tpep") + f" {TIMES}", "a.csv", "yellow"),
        (NINE + " surcharge", "a.csv", "yellow"),
        (NINE, "green_2024.csv", "green"),
        (NINE, "fhv_and_yellow.csv", "yellow"),
    ],
)
def test_header_decides_and_the_name_breaks_a_tie(names, file_name, fleet):
    assert choose_contract(names.split(), file_name, ALL)[0].fleet == fleet


@pytest.mark.parametrize(
    ("names", "fleet"),
    [
        (NINE, "yellow"),
        (NINE, "green"),
        (prefixed("tpep"), "yellow"),
        (prefixed("lpep"), "green"),
        (f"dispatching_base_num {TIMES} {ZONES} SR_Flag Affiliated_base_number", "fhv"),
        (f"dispatching_base_num {TIMES} {ZONES}", "fhv"),
        (HVFHV, "fhvhv"),
    ],
)
def test_no_extra_column_changes_the_fleet(names, fleet):
    def outcome(header, file_name):
        try:
            return choose_contract(header, file_name, ALL)[0].fleet
        except Refusal as refusal:
            return refusal.cause

    # These two are not extras: each makes a layout that the TLC has used.
    extras = {name for one in ALL for name in one.columns_by_spelling}
    for extra in extras - {"surcharge", "hvfhslicensenum"}:
        header = [*names.split(), extra]
        assert (extra, outcome(header, f"{fleet}.csv")) == (extra, fleet)
        assert (extra, outcome(header, "a.csv")) in [(extra, fleet), (extra, "ambiguous")]


def test_name_that_contradicts_two_columns_is_a_question():
    with pytest.raises(Refusal, match="--fleet green`"):
        choose_contract(f"{NINE} trip_type ehail_fee".split(), "yellow.csv", ALL)


def test_tlc_layouts_need_no_name(real_files):
    paths = [*real_files.glob("csv_heads/*.csv"), *real_files.glob("cut_short/*.csv")]
    headers = {path.name: path.read_text().splitlines()[0].split(",") for path in paths}

    found = {name: choose_contract(names, "a.csv", ALL)[0].fleet for name, names in headers.items()}

    assert found
    assert found == {name: name.partition("_")[0] for name in headers}


def test_header_that_fits_two_fleets_waits_for_the_fleet(site):
    path = site.file("export.csv", as_csv(trips(3)).replace("tpep_", ""))

    assert "taxi quarantine release 1 --fleet green`" in site.taxi("load", path, status=1).output
    site.taxi("load", path, "--fleet", "green")

    assert (site.count(), site.count("core.GreenTrip")) == (0, 3)


@pytest.mark.parametrize("fleet", ["yellow", "green"])
@pytest.mark.parametrize(
    "names", [prefixed("tpep"), prefixed("lpep"), prefixed("tpep") + " lpep_pickup_datetime"]
)
def test_mixed_header_matches_each_fleet(names, fleet):
    header = match_header(["Color", *names.split(), "cab_type_id"], CONTRACTS[fleet])

    assert header.unknown == []
    assert header.positions["fleet_name"] == len(names.split()) + 1


def labelled(column, *values):
    return [trip(number, **{column: value}) for number, value in enumerate(values)]


def split(path, chosen=None):
    """Each fleet's raw ids."""
    with sql.connect() as db:
        source, rows = read_file(db, path, CONTRACTS["green" if chosen == "green" else "yellow"])
        fleets = fleets_in(db, rows, source.schema.names, path.name, ALL, CONTRACTS.get(chosen))
        found = {}
        for fleet in fleets:
            its_own = rows_of(fleet, fleets) if len(fleets) > 1 else "true"
            ids = db.sql(f"SELECT raw_id FROM ({rows.query}) WHERE {its_own} ORDER BY 1")
            found[fleet] = [number for (number,) in ids.fetchall()]
    return found


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
@pytest.mark.parametrize(
    "rows",
    [
        labelled("color", "yellow", " Green", "YELLOW"),
        labelled("cab_type_id", 1, 2, 1),
        labelled("cab_type_id", 1.0, 2.0, 1.0),
        labelled("Service Type", "Yellow Taxi", "green_taxi", "yellow"),
    ],
)
def test_column_that_names_the_fleet_splits_the_rows(site, rows, suffix):
    content = json.dumps(rows, default=str) if suffix == "json" else rows

    assert split(site.file(f"a.{suffix}", content)) == {"yellow": [1, 3], "green": [2]}


def test_folders_that_name_the_fleet_split_the_parts(site):
    parts = {
        "color=green/part-0.csv": site.file("g.csv", as_csv(trips(1)).replace("tpep", "lpep")),
        "color=yellow/part-0.csv": site.file("y.csv", trips(2)),
    }
    write_archive(parts, site.root / "out.parts")

    assert split(site.root / "out.parts") == {"green": [1], "yellow": [2, 3]}


def test_column_overrules_the_header(site):
    assert split(site.file("a.csv", labelled("cab_type", "green", "green"))) == {"green": [1, 2]}


def test_malformed_line_goes_to_the_largest_fleet(site):
    text = as_csv(labelled("color", "green", "yellow", "green")) + "1,2,3\n"

    assert split(site.file("a.csv", text)) == {"green": [1, 3, 4], "yellow": [2]}


@pytest.mark.parametrize(
    "rows",
    [labelled("color", "yellow", None), labelled("service_type", 1, 2), trips(2)],
    ids=["empty", "codes of something else", "no column"],
)
def test_rows_with_no_fleet_stay_with_the_headers_if_it_is_the_only_one(site, rows):
    assert split(site.file("a.csv", rows)) == {"yellow": [1, 2]}


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (labelled("color", "yellow", "green", "uber"), "'uber'"),
        (labelled("cab_type_id", 1, 2, -1), "'-1'"),
        (labelled("color", "green", None), "an empty value.*--fleet green"),
        (as_csv(labelled("color", "red")).replace("tpep_", ""), "--fleet green`"),
    ],
    ids=range(4),
)
def test_rows_that_could_be_anothers_are_refused(site, rows, words):
    with pytest.raises(Refusal, match=words) as refused:
        split(site.file("a.csv", rows))

    assert refused.value.cause == "ambiguous"


def test_column_about_something_else_is_not_turned_by_one_value(site):
    path = site.file("a.csv", labelled("color", "red", "green", "black"))

    assert split(path) == {"yellow": [1, 2, 3]}


def test_chosen_fleet_takes_the_rows_with_none(site):
    path = site.file("a.csv", labelled("color", "green", None))

    assert split(path, chosen="green") == {"green": [1, 2]}


def test_fleet_column_is_not_an_unknown_one(site):
    site.load("a.csv", trips(3, cab_type="yellow"))

    assert (site.count(), site.count("ops.DataQualityIssue")) == (3, 0)


def test_mixed_file_loads_each_fleet_once_and_each_can_be_rebuilt(any_site):
    path = any_site.file("a.csv", labelled("color", "yellow", "green", "yellow"))

    for _ in range(2):
        any_site.taxi("load", path)
    any_site.reprocess(2)

    current = any_site.batches(is_current=True)
    assert [(batch.batch_id, batch.fleet) for batch in current] == [(1, "yellow"), (3, "green")]
    assert (any_site.count(), any_site.count("core.GreenTrip")) == (2, 1)
    assert any_site.one("SELECT source_line_number FROM landing.GreenTripRaw") == 3


def test_header_overrules_an_official_name(site):
    text = as_csv(trips(3)).replace("tpep", "lpep")

    for _ in range(2):
        site.taxi("load", site.file("yellow_tripdata_2024-01.csv", text))

    assert (site.count(), site.count("core.GreenTrip")) == (0, 3)
    assert not site.batch(1).is_official


def test_header_that_fits_two_fleets_waits_for_the_user(site):
    path = site.file("export.csv", as_csv(trips(3)).replace("tpep_", ""))

    assert "release 1 --fleet green`" in site.taxi("load", path, status=1).stderr
    site.taxi("quarantine", "release", 1, "--fleet", "green")

    assert (site.count(), site.count("core.GreenTrip")) == (0, 3)
