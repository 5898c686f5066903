"""The page, read as an analyst would."""

import html
import json
import re

import pytest

from taxi_assets.months import month_range
from taxi_assets.report import figures
from taxi_assets.report.charts import _stretches
from taxi_assets.sources.synthetic import write_synthetic_reference
from taxi_assets_tests.browser.ui import browser_page, wait_until
from taxi_assets_tests.figures.test_all_trips import high_volume
from taxi_assets_tests.trips import DROPOFF, PICKUP, reversal, trip, trips, write

JANUARY = "yellow_tripdata_2024-01.csv"


def tlc_reports(site, *lines):
    """Each line has a month, a licence class, and the trips and the farebox of a day."""
    write_synthetic_reference(site.tlc, {})
    header = "Month/Year,License Class,Trips Per Day,Farebox Per Day"
    write(site.tlc.parent / "misc" / "data_reports_monthly.csv", "\n".join([header, *lines, ""]))
    site.taxi("load", "zones")


def report(site, *options):
    page = (site.root / site.taxi("report", *options).stdout.strip()).read_text("utf-8")
    return page[page.index("<main>") : page.index("</main>")]


def words(markup):
    without_charts = re.sub(r"(?s)<(script|svg).*?</\1>", "", markup)
    inline = re.sub(r"</?(a|b|code|small)\b[^>]*>", "", without_charts)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inline)).split())


def section(page, name):
    return words(re.search(rf'(?s)<section [^>]*id="{name}".*?</section>', page)[0])


def table(page, kind):
    found = re.search(rf'(?s)<table class="{kind}">.*?</table>', page)[0]
    rows = re.findall(r"(?s)<tr.*?</tr>", found)[1:]
    return [[*map(words, re.findall(r"(?s)<t[hd]\b.*?</t[hd]>", row))] for row in rows]


def load_some(site):
    """January has a row of every kind. Its trips bring $1,512.25, and its farebox is $1,369."""
    tlc_reports(site, "2024-01,Yellow,2,45", "2024-02,Yellow,100,2000", "2024-03,Yellow,1,30")
    left_running = trip(60) | {DROPOFF: trip(60)[PICKUP].replace(day=18, hour=3)}
    odd = [trip(0), reversal(trip(1)), trip(7, "2002-12"), trip(61, total_amount=5000.0)]
    site.load(JANUARY, [*trips(56), *odd, left_running, trip(62, PULocationID=264)])
    site.load("yellow_tripdata_2024-02.csv", trips(3, "2024-02"))
    site.load("sample.csv", trips(5, "2024-03"))
    site.load("a&<b>.csv", "nonsense")


def test_worst_month_is_first_and_each_figure_has_one_value(any_site):
    load_some(any_site)
    (january,) = any_site.records("SELECT * FROM mart.FleetMonth WHERE source_month = '2024-01'")
    ((count, revenue),) = any_site.sql("SELECT count(*), sum(revenue) FROM mart.AllTrips")

    page = report(any_site)

    summary = table(page, "summary")
    assert [row[:3] + row[4:] for row in summary] == [
        ["yellow 2024-02", "incomplete", "No", "$34", "$0", "$0", "$57,973"],
        ["yellow 2024-03", "sample", "No", "$61", "$0", "$0", "$880"],
        ["yellow 2024-01", "whole", "Yes", "$1,512", "$30", "$5,000", "$26"],
    ]
    assert summary[0][3] == "It has 3 rows, and the TLC reports 2,900 trips (-99.9%)."
    assert "1 of 3 months can be published as it is The worst is yellow 2024-02" in words(page)
    assert (january["trips"], january["undated_trips"], count) == (58, 1, 66)
    assert f"66 trips ${revenue:,.0f} revenue $5,030 left out" in words(page)
    assert re.findall(r'title="2024-0[1-3]: (\w+)">.*?<b>(\d+)</b>', page) == [
        ("loaded", "58"),
        ("loaded", "3"),
        ("partial", "5"),
    ]
    *_, its_row, total = table(page, "accounts")
    assert its_row[:10] == ["2024-01", "whole", "62", "58", "1", "1", "0", "1", "1", "$1,512"]
    assert (total[3], total[9]) == ("66", f"${revenue:,.0f}")
    assert "Of 66 trips, 65 have a zone. 1 has no zone" in words(page)
    assert "<title>Synthetic zone 8, Borough 4 (8): 2<" in page  # one has a flagged date
    daily = json.loads(re.search(r'"application/json">(.*?)</script>', page)[1])["data"][0]
    assert (daily["x0"], sum(daily["y"])) == ("2024-01-01", 65)
    assert "1 trip is on no chart" in words(page)
    assert "Q003: total is over $2,000 1 1.61% 0.01%" in section(page, "yellow-2024-01")
    assert set(re.findall(r'<a href="#(.*?)"', page)) <= set(re.findall(r' id="(.*?)"', page))
    assert "a&amp;&lt;b&gt;.csv" in page


def test_advice_follows_acceptance_and_files_that_are_kept_out(site):
    tlc_reports(site, "2024-01,Yellow,1,-", "2024-02,Yellow,9,-")
    site.load(JANUARY, trips(31))
    site.load("more_2024-01.csv", "nonsense")
    site.load("yellow_tripdata_2024-02.csv", trips(3, "2024-02"))
    site.load("yellow_tripdata_2024-03.csv", trips(3, "2024-03"))
    site.load("yellow_tripdata_2024-04.csv", "nonsense")
    site.taxi("accept", "2024-02", "--reason", "<i>snow</i>")

    summary = table(report(site), "summary")

    assert [row[:3] for row in summary] == [
        ["yellow 2024-02", "incomplete", "With a caveat"],
        ["yellow 2024-04", "no trips", "No"],
        ["yellow 2024-03", "unconfirmed", "Check first"],
        ["yellow 2024-01", "whole", "Not yet"],
    ]
    assert summary[0][3].endswith(": <i>snow</i>")
    assert summary[3][3].endswith("more_2024-01.csv is quarantined.")


def test_market_share_is_of_whole_months_and_names_what_it_leaves_out(site):
    classes = ["Yellow,1,-", "FHV - High Volume,1,-", "Green,500,-"]
    tlc_reports(site, *(f"2025-01,{one}" for one in classes), "2025-02,Yellow,1,-")
    site.load("yellow_tripdata_2025-01.csv", trips(31, "2025-01"))
    site.load("yellow_tripdata_2025-02.csv", trips(28, "2025-02"))
    site.load("green_tripdata_2025-01.csv", as_green(trips(31, "2025-01")))
    said = section(report(site), "market")
    assert "There is none to show" in said
    assert "only Yellow taxi is whole" in said

    rides = [high_volume(n, "HV0003" if n < 20 else "HV0005") for n in range(31)]
    site.load("fhvhv_tripdata_2025-01.csv", rides)

    said = section(report(site), "market")
    assert "Yellow taxi 50.0% (31 trips) Uber 32.3% (20 trips) Lyft 17.7% (11 trips)" in said
    assert "It leaves out For-hire vehicle (not loaded), Green taxi (incomplete)." in said
    assert "No shares for 2025-02: only Yellow taxi is whole." in said


def as_green(rows):
    return [{name.replace("tpep", "lpep"): value for name, value in row.items()} for row in rows]


def test_restatement_is_listed_until_and_after_it_is_rolled_back(site):
    site.load(JANUARY, trips(10))
    site.load(JANUARY, [trip(0, total_amount=20.25), *trips(range(1, 10))])

    page = report(site)

    said = section(page, "restatements")
    assert "revenue from $147.50 to $157.50 (+6.8%)" in said
    assert "taxi diff 2024-01 --fleet yellow --to 2" in said
    assert "Restated on" in table(page, "summary")[0][3]
    site.taxi("rollback", "2024-01")
    page = report(site)
    assert "It has been rolled back since." in section(page, "restatements")
    assert "Restated on" not in table(page, "summary")[0][3]


def test_map_counts_the_trips_whose_zones_would_take_long_to_read(site, monkeypatch):
    site.load(JANUARY, [*trips(20), trip(7, "2002-12")])
    monkeypatch.setattr(figures, "_MOST_ROWS_READ", 20)

    assert "Of 21 trips, 20 have a zone. 1 has a date that is flagged" in words(report(site))


def test_month_that_would_look_empty_gets_its_own_chart():
    peaks = {"2012-06": 5, "2024-01": 90_000, "2024-02": 99, "2024-03": 80_000, "2024-04": 1}

    assert sorted(_stretches(peaks)) == [
        ["2012-06"],
        ["2024-01", "2024-03"],
        ["2024-02"],
        ["2024-04"],
    ]


def test_folder_with_nothing_loaded_gets_no_all_clear(site):
    site.data.mkdir()

    said = words(report(site))

    assert "No month has trips" in said
    assert "attention" not in said


@pytest.mark.browser
def test_page_fits_links_prints_and_keeps_names_as_text(site):
    load_some(site)
    site.load("old.csv", [trip(0, month) for month in month_range("2012-01", "2012-12")])
    name = "<a href='http://127.0.0.1/'>x</a></script>"
    lookup = f"LocationID,Borough,Zone,service_zone\n1,B,{name},S\n"
    write(site.tlc.parent / "misc" / "taxi_zone_lookup.csv", lookup)
    site.taxi("load", "zones")
    site.taxi("report", "-o", "r.html")

    with browser_page() as page:
        trouble = []
        page.on("pageerror", trouble.append)
        page.on("request", lambda asked: asked.url.startswith("http") and trouble.append(asked.url))
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 300})
            page.goto((site.root / "r.html").as_uri())
            page.locator(".summary a", has_text="2024-02").click()
            assert (
                page.locator(".details:visible h2").inner_text().startswith("Yellow taxi 2024-02")
            )
            overflowing = page.locator("html, .month, .bar, li, td").evaluate_all(
                "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML)"
            )
            assert [one[:200] for one in overflowing] == []
            last = page.locator(".accounts tr", has_text="2012-01")
            last.locator("td").last.evaluate("cell => cell.scrollIntoView(false)")
            assert 0 <= last.locator("th").bounding_box()["x"] < 100
            headings = page.locator(".headings:visible").all()
            assert any(-1 <= one.bounding_box()["y"] < 300 for one in headings)
        assert page.locator(".bar", has_text=name).count() == 1
        page.get_by_text("Each rule's share").click()
        charts = page.locator(".chart").count()
        wait_until(lambda: page.locator(".chart .plot-container").count() == charts > 2, 20)

        def colours():
            tick = page.locator(".xtick text").first.evaluate("one => one.style.fill")
            return page.evaluate("getComputedStyle(document.body).backgroundColor"), tick

        light = colours()
        page.emulate_media(color_scheme="dark")
        wait_until(lambda: not {*colours()} & {*light}, 20)
        page.emulate_media(media="print")
        assert page.locator(".accounts tbody tr:visible").count() == 16
        assert page.locator(".details:visible").count() == 14
        assert trouble == []
