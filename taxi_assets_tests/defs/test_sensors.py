import os
import sys
import threading
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

import taxi_assets
from taxi_assets.defs import names, tlc_sensor
from taxi_assets.defs.runs import cause_of_failure
from taxi_assets.months import current_month, shift, utc_now
from taxi_assets_tests.defs.test_alerts import hook, titles  # noqa: F401
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import trips, write


def ago(months):
    return shift(current_month(), -months)


def publish(site, *backs, rows=5):
    for back in backs:
        site.publish(ago(back), trips(rows, ago(back)))


def set_clock(monkeypatch, at):
    monkeypatch.setattr(tlc_sensor, "utc_now", lambda: at)


def evaluate_schedule(sensor, at=None):
    schedule = sensor.repository.get_schedule_def("monthly_yellow")
    with dg.build_schedule_context(
        sensor.instance, at, resources=sensor.resources, repository_def=sensor.repository
    ) as context:
        return [request.partition_key for request in schedule.evaluate_tick(context).run_requests]


@pytest.fixture
def sensor(site, cdn):
    with Ticker(site, "tlc_months") as ticker:
        yield ticker


def test_first_tick_takes_only_the_latest_month_and_only_once(site, sensor):
    publish(site, 5, 4, 3)

    assert sensor.tick() == [ago(3)]
    assert sensor.tick() == []
    assert f"{ago(2)} is not published yet" in sensor.why_not
    assert site.imports()[0].trigger_type == "sensor"


def test_catches_up_after_downtime_and_passes_a_month_that_was_skipped(site, sensor):
    publish(site, 11)
    sensor.tick()
    publish(site, 10, 9, 7, 6, 5, 4, 3)

    assert sensor.tick(run=False) == [ago(back) for back in (10, 9, 7, 6, 5, 4, 3)]


def test_republished_months_are_noticed_within_ten_requests_a_tick(site, cdn, sensor):
    publish(site, *range(3, 11))
    taxi_assets.load(f"{ago(10)}..{ago(3)}")
    sensor.tick()
    publish(site, 3, 10, rows=6)
    launched = []
    for _ in range(4):
        cdn.requests.clear()
        launched.append(sensor.tick(run=False))
        assert 0 < len(cdn.requests) <= 10  # before the runs, which make requests of their own
        sensor.run_requested()
    assert ago(3) in launched[0]
    assert sorted(month for months in launched for month in months) == [ago(10), ago(3)]
    assert site.count() == 8 * 5 + 2


def test_failed_month_is_retried_with_growing_delay_within_the_hour(site, cdn, sensor, monkeypatch):
    publish(site, 3)
    start, launched_at, asked_at = utc_now(), [], []
    for minutes in (0, 4, 5, 14, 15, 34, 35, 74, 75, 134, 135):
        set_clock(monkeypatch, start + timedelta(minutes=minutes))
        cdn.requests.clear()
        launched_at += [minutes] * len(sensor.tick(run=False, first=False))
        asked_at += [minutes] * bool(cdn.requests)

    assert sensor.repository.get_sensor_def("tlc_months").minimum_interval_seconds == 60
    assert (launched_at, asked_at) == ([0, 5, 15, 35, 75], [0, 5, 15, 35, 75, 135])
    again = f"{start + timedelta(minutes=155):%Y-%m-%d %H:%M} UTC"
    assert f"(its last run has the cause), and is tried again at {again}" in sensor.why_not


def test_tlc_that_is_down_is_asked_less_and_less_often(site, cdn, sensor, monkeypatch):
    publish(site, 3)
    start, asked_at = utc_now(), []
    for minutes in (0, 5, 6, 10, 19, 20, 39, 40):
        set_clock(monkeypatch, start + timedelta(minutes=minutes))
        cdn.requests.clear()
        sensor.tick(run=False, first=False)
        asked_at += [minutes] * bool(cdn.requests)
        cdn.blocked = True

    assert asked_at == [0, 5, 10, 20, 40]


@pytest.mark.parametrize("ending", ["loads", "goes back"])
def test_version_that_cannot_be_had_is_behind(site, cdn, hook, sensor, monkeypatch, ending):  # noqa: F811
    site.set(HTTP_RETRIES=0)
    publish(site, 3)
    sensor.tick()
    publish(site, 3, rows=6)
    cdn.fails_downloads = True
    for hours in (1, 2):
        set_clock(monkeypatch, utc_now() + timedelta(hours=hours))
        assert sensor.tick(run=False) == [ago(3)]
        cdn.blocked = hours == 1  # so that only the tick has seen the new version
        sensor.run_requested()
        cdn.blocked = False
        assert sensor.tick() == []
        assert f"yellow: behind: {ago(3)}." in sensor.why_not

    assert "answered 503" in sensor.why_not
    assert f"`taxi load {ago(3)} --fleet yellow`" in site.taxi("status", "--check", status=1).stdout
    cdn.fails_downloads = False
    publish(site, 3, rows=6 if ending == "loads" else 5)
    set_clock(monkeypatch, utc_now() + timedelta(hours=3))
    assert [sensor.tick(), sensor.tick()] == [[ago(3)], []]
    site.taxi("status", "--check")
    assert site.count() == (6 if ending == "loads" else 5)
    assert [t for t in titles(hook) if "restated" not in t] == [
        f"yellow {ago(3)} is behind the TLC"
    ]


def test_quarantined_month_is_left_until_it_changes(site, sensor, monkeypatch):
    site.publish(ago(3), trips(5))
    assert sensor.tick() == [ago(3)]
    monkeypatch.setattr(tlc_sensor, "utc_now", lambda: utc_now() + timedelta(hours=1))

    assert sensor.tick() == []
    publish(site, 3)
    assert sensor.tick() == [ago(3)]


def test_tick_names_the_months_that_are_kept_out_with_their_causes(site, sensor):
    publish(site, 5)
    sensor.tick()
    site.publish(ago(4), "nonsense")
    site.publish(ago(3), trips(5, ago(3), fare_amount=-1.0))
    site.taxi("load", site.tlc / f"yellow_tripdata_{ago(4)}.parquet", status=1)
    site.publish(ago(4), trips(5))
    sensor.tick()

    assert sensor.tick() == []
    for words in (f"blocked: {ago(3)}.", f"quarantined: {ago(4)}.", "R005", "Its name says"):
        assert words in sensor.why_not


@pytest.mark.parametrize("second", [trips(30, ago(3)), trips(1, ago(3))], ids=["good", "shrunken"])
def test_core_follows_the_tlc_back_to_an_earlier_version(site, sensor, second):
    first = trips(30, ago(3), tip_amount=1.0)
    for version in (first, second, first, second, first):
        site.publish(ago(3), version)
        assert [sensor.tick(), sensor.tick()] == [[ago(3)], []]
        expected = version if len(version) == 30 else first
        assert site.one("SELECT sum(tip_amount) FROM core.Trip") == 30 * expected[0]["tip_amount"]
        site.taxi("status", "--check", status=expected != version)


def test_version_that_a_user_brought_back_stays_until_the_tlc_changes(site, sensor):
    for rows in (10, 11):
        publish(site, 3, rows=rows)
        sensor.tick()
    site.taxi("reprocess", 1, "--replace", 2)

    assert sensor.tick() == []
    site.taxi("load", ago(3))
    assert site.count() == 10


def test_run_for_the_tlc_leaves_the_inbox_alone(site, sensor):
    publish(site, 3)
    junk = write(site.inbox / "junk.csv", "nonsense")

    assert sensor.tick() == [ago(3)]
    assert (junk.exists(), site.count(), len(site.batches())) == (True, 5, 1)


def test_server_without_etags_loads_a_month_once_and_says_what_it_can_miss(site, cdn, sensor):
    cdn.sends_etags = False
    publish(site, 3)

    assert [sensor.tick(), sensor.tick()] == [[ago(3)], []]
    assert "no ETag" in sensor.why_not
    publish(site, 3, rows=9)
    assert [sensor.tick(), sensor.tick(), site.count()] == [[ago(3)], [], 9]


@pytest.mark.parametrize("sends_ranges", [True, False])
def test_new_version_of_the_same_size_is_noticed_without_etags(
    site, cdn, sensor, monkeypatch, sends_ranges
):
    cdn.sends_etags, cdn.sends_ranges = False, sends_ranges
    size = site.publish(ago(3), trips(5, ago(3), tip_amount=1.0)).stat().st_size
    assert [sensor.tick(), sensor.tick()] == [[ago(3)], []]

    assert site.publish(ago(3), trips(5, ago(3), tip_amount=2.0)).stat().st_size == size
    if not sends_ranges:
        assert sensor.tick() == []
        set_clock(monkeypatch, utc_now() + timedelta(days=7, minutes=1))
    assert sensor.tick() == [ago(3)]

    assert site.one("SELECT sum(tip_amount) FROM core.Trip") == 10
    set_clock(monkeypatch, utc_now() + timedelta(days=6))
    assert sensor.tick() == []


def test_one_sensor_follows_several_fleets_and_waits_once_for_a_server_that_hangs(site, cdn):
    site.set(SENSOR_FLEETS="yellow,green", HTTP_TIMEOUT_SECONDS=0.3)
    green = [
        {name.replace("tpep", "lpep"): value for name, value in row.items()}
        for row in trips(7, ago(4))
    ]
    site.publish(ago(4), green, "green")
    publish(site, 3)
    with Ticker(site, "tlc_months") as sensor:
        assert [sensor.tick(), sensor.tick()] == [[ago(3), ago(4)], []]
        assert (site.count(), site.count("core.GreenTrip")) == (5, 7)

        released = threading.Event()
        cdn.faults, cdn.requests = [lambda *_: released.wait(30)] * 2, []
        assert sensor.tick() == []
        released.set()

    assert len(cdn.requests) == 1
    assert "blocked or down" in sensor.why_not
    assert "green: Not asked" in sensor.why_not


def test_blocked_or_down_is_told_from_not_published(site, cdn, sensor):
    publish(site, 3)
    sensor.tick()

    cdn.blocked = True
    sensor.tick()
    assert "blocked or down" in sensor.why_not
    assert "not published" not in sensor.why_not
    cdn.faults = [lambda request, _: request.reply(503)]
    sensor.tick()
    assert "answered 503" in sensor.why_not


def test_monthly_schedule_takes_what_came_since_the_last_month_and_what_failed(site, sensor):
    site.set(HTTP_RETRIES=0)
    site.taxi("load", ago(12), status=1)
    publish(site, 12, 9, 8, 7, 5, 4, 3)
    site.taxi("load", ago(5))
    assert evaluate_schedule(sensor) == [ago(12), ago(4), ago(3)]

    # This run died before the ledger heard of it.
    tags = {"dagster/schedule_name": "monthly_yellow", names.MONTH_TAG: ago(8)}
    sensor.instance.add_run(
        dg.DagsterRun("load_yellow", tags=tags, status=dg.DagsterRunStatus.FAILURE)
    )
    assert evaluate_schedule(sensor) == [ago(12), ago(8), ago(7), ago(4), ago(3)]


def test_monthly_schedule_goes_by_the_time_of_its_tick(site, sensor):
    publish(site, 8, 7, 6, 5, 4, 3)
    at = datetime.fromisoformat(f"{ago(6)}-05 11:00").replace(tzinfo=UTC)
    assert evaluate_schedule(sensor, at) == [ago(6)]

    site.taxi("load", ago(8), ago(3))
    assert evaluate_schedule(sensor, at) == [ago(7)]
    assert evaluate_schedule(sensor, at - timedelta(days=90)) == []


def test_source_resumes_when_its_quarantined_extract_is_given_up(site, monkeypatch):
    write(site.root / "contracts" / "mine.py", "def rows(cursor):\n    yield [{'nonsense': 1}]")
    site.declare(
        "mine",
        fleet="yellow",
        source_type="python",
        source_system="partner",
        function="mine.py:rows",
    )
    site.extract("mine")
    with Ticker(site, "mine_rows") as sensor:
        assert sensor.tick() == []
        for words in ("`taxi unload 1`", "`taxi load --source mine`", "is quarantined (batch 1)"):
            assert words in sensor.why_not
        site.taxi("unload", 1)

        assert sensor.tick(run=False) == ["extract_mine"]


def test_tick_names_each_file_and_month_that_waits_with_its_cause(site, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    write(site.inbox / "a.csv", "nonsense")
    write(site.inbox / "b.csv", "")
    write(site.inbox / "c.csv", trips(3))
    write(site.inbox / "job" / "_temporary" / "0", "x")
    write(site.inbox / "job" / "part-0.csv", trips(3))
    monkeypatch.setattr("taxi_assets.stages.landing.landing_output", full_disk)
    with Ticker(site, "inbox_files") as sensor:
        assert [sensor.tick() for _ in range(4)] == [[], ["taxi_intake"], ["2024-01"], []]

    for words in (
        *("a.csv is quarantined", "b.csv is quarantined", "job (it holds a job's _temporary"),
        *("yellow 2024-01 failed, and is tried again at", "No space left on device"),
    ):
        assert words in sensor.why_not


def test_inbox_sensor_waits_for_files_to_finish_arriving(site):
    write(site.inbox / "yellow_2024-01.csv", trips(3))
    write(site.inbox / "nameless.csv", trips(4, "2024-02") + trips(4, "2024-03"))
    for ignored in (".hidden.csv", "big.csv.crdownload"):
        write(site.inbox / ignored, "x")
    growing = write(site.inbox / "yellow_more_2024-01.csv", trips([7]))
    with Ticker(site, "inbox_files") as sensor:
        assert sensor.tick() == []
        assert "Still arriving" in sensor.why_not
        write(growing, trips([7, 8]))

        assert sensor.tick() == ["taxi_intake"]
        assert growing.exists()
        assert sensor.tick() == ["2024-01", "2024-02", "2024-03", "taxi_intake"]
        assert site.count() == 11
        assert sensor.tick() == ["2024-01"]
        assert (site.count(), sensor.tick()) == (13, [])
        assert "is empty" in sensor.why_not


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_file_name_that_is_not_utf8_is_loaded_or_quarantined_like_any_other(site):
    write(site.inbox / os.fsdecode(b"caf\xe9.csv"), trips(3))
    write(site.inbox / os.fsdecode(b"bad\xff.csv"), "nonsense")
    with Ticker(site, "inbox_files") as sensor:
        assert sensor.tick() == []
        assert rb"caf\xe9.csv" in sensor.why_not.encode()  # the sensor's page needs valid text
        assert [sensor.tick(), sensor.tick()] == [["taxi_intake"], ["2024-01"]]

        (failed,) = sensor.instance.get_runs(dg.RunsFilter(job_name="taxi_intake"))
        cause = cause_of_failure(sensor.instance, failed.run_id)

    assert rb"bad\xff.csv is quarantined" in cause.encode()
    assert (site.count(), list(site.inbox.iterdir())) == (3, [])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
def test_file_that_is_open_for_writing_stays_in_the_inbox(site):
    path = write(site.inbox / "yellow_2024-01.csv", trips(3))
    with path.open("a"):
        assert "still being written" in site.taxi("load").stderr

    assert (path.exists(), site.count()) == (True, 0)


@pytest.mark.parametrize(("asset", "due"), [("core/trip", []), ("core/green_trip", [ago(3)])])
def test_month_that_a_backfill_of_assets_is_loading_is_left_to_it(site, sensor, asset, due):
    publish(site, 3)
    selection = frozenset([dg.AssetKey.from_user_string(asset)])
    sensor.instance.add_run(
        dg.DagsterRun("__ASSET_JOB", asset_selection=selection, tags={names.MONTH_TAG: ago(3)})
    )

    assert sensor.tick(run=False) == due


def test_sensors_read_either_warehouse(any_site):
    publish(any_site, 3)
    with Ticker(any_site, "tlc_months") as tlc, Ticker(any_site, "inbox_files") as inbox:
        assert [tlc.tick(), tlc.tick()] == [[ago(3)], []]
        write(any_site.inbox / "nameless.csv", trips(4))
        assert [inbox.tick() for _ in range(3)] == [[], ["taxi_intake"], ["2024-01"]]

    assert any_site.count() == 9
