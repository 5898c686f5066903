"""The TLC's monthly report, which comes from another server than its trips."""

import re

import pytest

from taxi_assets.sources.synthetic import write_synthetic_reference
from taxi_assets.sources.tlc import cdn as cdn_module
from taxi_assets_tests.loopback import serving
from taxi_assets_tests.trips import trips, write

HEADER = "Year/Month,License Class,Trips Per Day\n"
REPORTED = "SELECT tlc_reported_trips FROM mart.FleetMonth ORDER BY source_month"


class CitySite:
    def __init__(self):
        self.answer, self.agents = (403, b"Access Denied"), set()

    def __call__(self, request):
        self.agents.add(request.headers["User-Agent"])
        request.reply(*self.answer)


@pytest.fixture
def city(site, cdn, monkeypatch):
    """Stands for www.nyc.gov, while `cdn` stands for the default address."""
    write_synthetic_reference(site.tlc, {})
    for month in ("2024-01", "2024-02", "2024-03"):
        site.publish(month, trips(3, month))
    with serving(server := CitySite()) as url:
        monkeypatch.setattr(cdn_module, "TLC_URL", cdn.url)
        monkeypatch.setattr(cdn_module, "_MONTHLY_REPORT_URL", f"{url}/data_reports_monthly.csv")
        yield server


def test_every_request_names_the_project(site, cdn, city):
    city.answer = 200, f"{HEADER}2024-01-01,Yellow,2\n".encode()

    site.taxi("load", "2024-01")

    (agent,) = city.agents | cdn.agents
    assert re.fullmatch(r"Mozilla/5\.0 \(compatible; taxi-assets/[\w.]+\)", agent)
    assert site.sql(REPORTED) == [(62,)]


def test_place_for_a_refused_report_is_named_once_and_works(site, city):
    place = site.data / "reference" / "data_reports_monthly.csv"
    said = [site.taxi("load", "2024-01").stderr for _ in range(2)]
    assert [text.count(f"save it as {place}") for text in said] == [1, 0]
    assert "403" in said[0]

    write(place, f"{HEADER}2024-01-01,Yellow,2\n2024-02-01,Yellow,3\n")

    assert "save it as" not in site.taxi("load", "2024-02").stderr
    assert site.sql(REPORTED) == [(62,), (87,)]
    assert "save it as" in site.taxi("load", "2024-03").stderr  # that copy no longer serves


def test_saved_report_never_replaces_a_newer_one_and_a_wrong_one_is_named(site, city):
    site.load(site.tlc / "yellow_tripdata_2024-01.parquet")
    city.answer = 200, f"{HEADER}2024-01-01,Yellow,5\n2024-02-01,Yellow,5\n".encode()
    site.taxi("load", "zones")
    city.answer = 200, b"<html>Are you human?</html>"
    place = write(site.data / "reference/data_reports_monthly.csv", f"{HEADER}2024-01,Yellow,2\n")

    assert f"save it as {place}" in site.taxi("load", "zones").stderr
    write(place, "<html>")
    assert f"{place} was not taken" in site.taxi("load", "zones").stderr
    assert site.sql(REPORTED) == [(155,)]
