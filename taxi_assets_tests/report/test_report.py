import json
import re

import pytest

from taxi_assets.months import month_range
from taxi_assets_tests.browser.ui import browser_page, wait_until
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
    daily, *_ = (
        json.loads(text)["data"][0]
        for text in re.findall(r'type="application/json">(\{.*?)</script>', page)
    )
    assert re.findall(r'title="2024-0[1-4]: (.*)">\w+\*?<b>(.*)</b>', page) == [
        ("loaded", "41"),
        ("missing", ""),
        ("partial", "5"),
        ("missing", ""),
    ]
    assert re.findall(r"<span>(\d+) \([\d.]+%\)", page) == ["45", "1", "1", "1"]
    assert (daily["x0"], len(daily["y"]), sum(filter(None, daily["y"]))) == ("2024-01-01", 91, 44)
    assert "a&amp;b.csv" in page


def test_every_breach_is_shown_and_one_is_singular(site):
    site.load("a.csv", trips(1) + trips([1], trip_distance=-1.0))
    page = (site.root / site.taxi("report").stdout.strip()).read_text("utf-8")
    for words in ("1</b>month with", "1</b>trip in", "1</b>month over", "2 rows were read"):
        assert words in page

    for month in month_range("2024-02", "2024-07"):
        site.load(f"{month}.csv", trips(1, month) + trips([1], month, trip_distance=-1.0))
    page = (site.root / site.taxi("report").stdout.strip()).read_text("utf-8")
    assert page.count("<td>R004: ") == 7


@pytest.mark.parametrize("width", [390, 1440])
@pytest.mark.browser
def test_nothing_is_cut_off_and_months_years_apart_get_charts_of_their_own(site, width):
    load_some(site)
    site.load("old.csv", trips(5, "2012-06"))
    site.taxi("report", "-o", "r.html")

    with browser_page() as page:
        page.set_viewport_size({"width": width, "height": 900})
        page.goto((site.root / "r.html").as_uri())
        overflowing = page.locator("html, .month, .bar, li, td").evaluate_all(
            "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.className)"
        )
        assert overflowing == []
        assert page.locator("li").first.bounding_box()["width"] > 300
        assert page.locator("h4").all_inner_texts()[:2] == ["2012-06", "2024-01 to 2024-03"]

        def colours():
            tick = page.locator(".xtick text").first.evaluate("one => one.style.fill")
            return page.evaluate("getComputedStyle(document.body).backgroundColor"), tick

        light = colours()
        page.emulate_media(color_scheme="dark")
        wait_until(lambda: not {*colours()} & {*light}, 20)


def test_empty_warehouse_still_has_a_report(site):
    assert "Nothing is loaded for: Yellow taxi" in (
        site.root / site.taxi("report").stdout.strip()
    ).read_text("utf-8")


@pytest.mark.browser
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
            page.locator(".chart .plot-container").count() == page.locator(".chart").count() == 13
        )
        assert page.locator(".bar", has_text=name).count() == 1
        assert trouble == []
