"""A site's few lines over a shipped contract."""

import re
from pathlib import Path

import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError
from taxi_assets_tests.trips import DROPOFF, PICKUP, trip, trips, write

DOCS = (Path(__file__).parents[2] / "docs" / "reference/contracts.md").read_text("utf-8")
VENDOR_7 = trip(50, VendorID=7, **{DROPOFF: trip(50)[PICKUP]})


def contracts_with(folder, fleet, text):
    return load_contracts(write(folder / "contracts" / f"{fleet}.yaml", text).parent)


def test_documented_exemption_changes_yellow_and_nothing_else(any_site):
    any_site.load("a.csv", [*trips(3), VENDOR_7, VENDOR_7 | {"VendorID": None}])
    example = re.search(r"```yaml\n(extends: shipped.*?)```", DOCS, re.DOTALL)[1]
    extended, shipped = contracts_with(any_site.root, "yellow", example), load_contracts()
    any_site.set(CONTRACTS_DIR=any_site.root / "contracts")

    any_site.taxi("db", "init")
    any_site.taxi("reprocess", "--stale")

    assert (any_site.count(), any_site.count("staging.YellowTripRejected")) == (4, 1)
    assert [fleet for fleet in shipped if extended[fleet] != shipped[fleet]] == ["yellow"]
    assert list(extended["yellow"].flags) == [*shipped["yellow"].flags, "Q101"]


def test_whole_copy_with_the_exemption_and_no_flags_breaks_no_borrower(site):
    def edit(fields):
        fields["rules"]["R003"]["reject_when"] += " AND vendor_id <> 7"
        del fields["flags"]

    site.edit_contract(edit)

    contracts = load_contracts(site.settings.contracts_dir)
    assert "vendor_id" in contracts["green"].rules["R003"].reject_when
    assert [contracts[f].hash == load_contracts()[f].hash for f in ("fhv", "fhvhv")] == [True] * 2
    assert len(contracts["green"].flags) == 5


def test_borrower_can_be_extended_and_a_tolerance_needs_no_rebuild(tmp_path):
    shipped = load_contracts()["green"]

    eased = contracts_with(tmp_path, "green", "extends: shipped\nrules: {R003: {tolerance: 0.5}}")
    fewer = contracts_with(tmp_path, "green", "extends: shipped\nflags: {Q002: null}")

    assert (eased["green"].rules["R003"].tolerance, eased["green"].hash) == (0.5, shipped.hash)
    assert list(fewer["green"].flags) == ["Q001", "Q003", "Q004", "Q005"]


@pytest.mark.parametrize(
    ("fleet", "text", "said"),
    [
        ("yellow", "extends: green", ":1: extends: must be `shipped`"),
        ("ferry", "extends: shipped", ":1: extends: must be `shipped`, in a file named one of"),
        ("yellow", "extends: shipped\nrules:\n  R03: {tolerance: 0.5}", ":3: rules.R03"),
        (
            "yellow",
            "extends: shipped\nflags:\n  Q001: {flag_when: miles > 1}",
            ":3: flags.Q001.flag_when",
        ),
        ("yellow", "extends: shipped\nflags:\n  Q001: {spoils: [speed]}", ":3: flags.Q001.spoils"),
    ],
)
def test_mistake_is_reported_with_its_line(tmp_path, fleet, text, said):
    with pytest.raises(TaxiError, match=re.escape(f"{fleet}.yaml{said}")):
        contracts_with(tmp_path, fleet, text)


def test_documented_way_to_mend_and_reload_rejected_rows(any_site):
    any_site.load("yellow_tripdata_2024-01.csv", [*trips(5), trip(9, passenger_count=96)])
    query = re.search(r'--query "(SELECT [^"]+Rejected[^"]+)"', DOCS)[1]
    any_site.taxi("export", "--query", query, "--to", "mended.csv")
    mended = any_site.root / "mended.csv"
    mended.write_text(mended.read_text().replace(",96,", ",6,"))

    any_site.taxi("load", "--add", "--fleet", "yellow", mended)

    assert any_site.sql("SELECT COUNT(*), MAX(passenger_count) FROM core.Trip") == [(6, 6)]
