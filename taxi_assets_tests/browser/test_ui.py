"""What a data engineer does in the Dagster UI, in a real browser."""

import os
import re
import sys

import pytest
from playwright.sync_api import expect

from taxi_assets.months import current_month, shift
from taxi_assets_tests.browser.ui import browser_page, running_ui, wait_until
from taxi_assets_tests.trips import trips, write

pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(os.name != "posix", reason="stops the UI with a POSIX signal"),
]


def launch(page, url, months, button):
    page.goto(f"{url}/locations/taxi_assets/jobs/load_yellow")
    page.get_by_role("button", name="Materialize all").click()
    selection = page.get_by_role("dialog").get_by_placeholder("ex: 2009-01")
    selection.fill(months)
    selection.press("Enter")
    with page.expect_response(lambda response: "op=Launch" in response.url):
        page.get_by_role("button", name=re.compile(button)).click()


def turn_on(page, url, sensor):
    page.goto(f"{url}/locations/taxi_assets/sensors/{sensor}")
    with page.expect_response(lambda response: "op=StartSensor" in response.url):
        page.locator("label", has=page.get_by_role("checkbox")).first.click()


def test_materialize_backfill_turn_on_the_sensors_and_read_a_check(site, cdn):
    latest, just_published = shift(current_month(), -4), shift(current_month(), -3)
    for month in ("2024-01", "2024-02", "2024-04", latest):
        site.publish(month, trips(20, month))
    site.set(SENSOR_INTERVAL_SECONDS=2)
    (site.root / ".env").write_text("TAXIPIPELINE_DATA_DIR=overruled_by_the_environment")

    def loaded():
        return sorted(batch.month for batch in site.batches(is_current=True))

    with browser_page() as page, running_ui(site) as url:
        launch(page, url, "2024-01", "Launch 1 run")
        wait_until(lambda: loaded() == ["2024-01"])

        launch(page, url, "[2024-02...2024-04]", "Launch.* backfill")  # March is not on offer
        wait_until(lambda: loaded() == ["2024-01", "2024-02", "2024-04"])

        turn_on(page, url, "tlc_months")
        wait_until(lambda: latest in loaded())
        negative = trips(range(50, 56), just_published, fare_amount=-1.0)
        site.publish(just_published, trips(34, just_published) + negative)
        wait_until(lambda: just_published in loaded())

        page.goto(
            f"{url}/assets/staging/yellow_trip_clean?view=checks&checkDetail=R005_fare_not_negative"
        )
        page.get_by_role("tab", name="Execution history").wait_for()
        page.get_by_role("tab", name="Partitions").last.click()
        for month, result in (
            ("2024-02", "0 of 20 rows (0.00%)"),
            (just_published, "6 of 40 rows (15.00%)"),
        ):
            page.get_by_placeholder("Filter by partition").fill(month)
            page.get_by_text(month, exact=True).locator("visible=true").first.click()
            expect(page.get_by_text(result).first).to_be_visible(timeout=30_000)

        # Only Linux takes a name that is not UTF-8.
        name = b"bad\xff.csv" if sys.platform == "linux" else b"bad.csv"
        write(site.inbox / os.fsdecode(name), "nonsense")
        turn_on(page, url, "inbox_files")
        wait_until(lambda: site.batches(state="refused", source_month=None))
        (refused,) = site.batches(state="refused", source_month=None)
        page.reload()
        page.get_by_role("link", name=refused.dagster_run_id[:8]).first.wait_for()
        page.goto(f"{url}/runs/{refused.dagster_run_id}")
        expect(page.get_by_text(".csv is quarantined").first).to_be_visible(timeout=60_000)

    assert {file.trigger_type for file in site.imports()} == {"manual", "backfill", "sensor"}
    assert len(site.batches(batch_status="COMPLETED")) == 5
