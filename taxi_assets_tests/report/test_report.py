import json
import re

from taxi_assets_tests.browser.ui import browser_page
from taxi_assets_tests.trips import reversal, trip, trips, write


def load_some(site):
    site.load(
        "yellow_tripdata_2024-01.csv", [*trips(40), trip(0), reversal(trip(1)), trip(0, "2002-12")]
    )
    site.load("sample.csv", trips(5, "2024-03"))
    site.load("a&b.csv", "nonsense")


def test_figures_are_the_warehouses(any_site):
    load_some(any_site)

    any_site.taxi("report", "-o", "r.html")

    page = (any_site.root / "r.html").read_text("utf-8")
    coverage, daily, funnel, *_ = (
        json.loads(text)["data"][0]
        for text in re.findall(r'type="application/json">(\{.*?)</script>', page)
    )
    assert coverage["text"][0][:4] == ["41", "", "5", ""]
    assert funnel["x"] == [48, 47, 46, 45]
    assert (daily["x0"], len(daily["y"]), sum(filter(None, daily["y"]))) == ("2024-01-01", 91, 44)
    assert "a&amp;b.csv" in page


def test_empty_warehouse_still_has_a_report(site):
    assert "Nothing is loaded for: Yellow taxi" in (
        site.root / site.taxi("report").stdout.strip()
    ).read_text("utf-8")


def test_page_draws_offline_and_keeps_names_as_text(site):
    load_some(site)
    name = "<a href='http://127.0.0.1/'>x</a></script>"
    write(
        site.tlc.parent / "misc" / "taxi_zone_lookup.csv",
        f"LocationID,Borough,Zone,service_zone\n1,B,{name},S\n",
    )
    site.taxi("load", "zones")
    site.taxi("report", "-o", "r.html")

    with browser_page() as page:
        trouble = []
        page.on("pageerror", trouble.append)
        page.on(
            "request",
            lambda request: request.url.startswith("http") and trouble.append(request.url),
        )
        page.goto((site.root / "r.html").as_uri())

        assert (
            page.locator(".chart .plot-container").count() == page.locator(".chart").count() == 17
        )
        assert page.locator(".ytick", has_text=name).count() == 1
        assert trouble == []
