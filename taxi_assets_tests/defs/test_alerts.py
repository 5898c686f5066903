"""Alerts, against loopback HTTP and SMTP servers."""

import email
import email.policy
import json
import os
import re
import socket
from datetime import timedelta
from types import SimpleNamespace

import dagster as dg
import pytest
from aiosmtpd.controller import Controller

from taxi_assets import build_defs, monthly_partitions
from taxi_assets.defs import names
from taxi_assets.defs.alerting import send_alerts
from taxi_assets.defs.dagster_internals import end_run
from taxi_assets.months import current_month, shift, utc_now
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.sources.tlc.base import MONTHLY_REPORT_FILE
from taxi_assets.sources.tlc.connect import open_tlc
from taxi_assets.stages import landing
from taxi_assets.stages.intake import receive
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.from_tlc import receive_from_tlc
from taxi_assets.stages.intake.refusals import abandon
from taxi_assets.stages.reference import Reference
from taxi_assets_tests.changes.versions import OFFICIAL, dearer
from taxi_assets_tests.loopback import serving
from taxi_assets_tests.site import finish
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import trips, write


@pytest.fixture
def hook(site):
    state = SimpleNamespace(status=200, received=[])

    def answer(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        state.received += [f"{body['title']}\n{body['message']}"] * (state.status == 200)
        request.reply(state.status)

    with serving(answer) as url:
        state.url = url.replace("http://", "json://me:hunter2@")
        site.set(ALERT_URLS=state.url)
        yield state


def titles(hook):
    return [alert.splitlines()[0].removeprefix("taxi-assets: ") for alert in hook.received]


@pytest.fixture
def history(site, hook):
    """Dagster's, with `tell()` to send the alerts as a tick of the watchdog does."""
    with dg.DagsterInstance.ephemeral() as instance:
        instance.tell = lambda: send_alerts(instance, site.settings, Reporter())
        yield instance


def add_run(history, status, job="load_yellow", month="2024-01", **config):
    """A run that left nothing in the ledger."""
    tags = names.OUR_JOB["tags"] | ({names.MONTH_TAG: month} if month else {})
    run = dg.DagsterRun(job, run_config={"ops": {"step": {"config": config}}}, tags=tags)
    if status == "FAILURE":
        end_run(history, history.add_run(run), "Its process is gone.")
    else:
        history.add_run(run.with_status(dg.DagsterRunStatus(status)))
    return run


def test_each_kind_is_sent_once_with_month_cause_and_next_step(any_site, hook):
    site = any_site
    site.taxi("load", site.file("a_2024-01.csv", trips(9) + trips(1, trip_distance=-1.0)))
    write(site.inbox / "b_2024-02.csv", "nonsense")
    with Ticker(site, "watchdog") as watchdog:
        site.materialize("2024-02", instance=watchdog.instance, fetch=False)
        site.materialize("2024-03", instance=watchdog.instance)
        for _ in range(2):
            watchdog.tick()

    rule, quarantined, failed = hook.received
    for alert, words in (
        (rule, ("2024-01", "R004", "distance is negative", "YellowTripRejected")),
        (failed, ("2024-03", "does not exist", "taxi load 2024-03")),
        (quarantined, ("2024-02", "quarantined", "header")),
    ):
        assert all(word in alert for word in words), alert


def test_only_this_projects_failures_are_sent(site, hook):
    @dg.op
    def their_op():
        raise ValueError("their op broke")

    @dg.job(name="clean_landing")  # as in another code location, where names may repeat
    def their_job():
        their_op()

    @dg.asset(deps=[["core", "trip"]], partitions_def=monthly_partitions())
    def their_asset():
        raise ValueError("their asset broke")

    theirs = dg.Definitions([their_asset], jobs=[dg.define_asset_job("both", "*their_asset")])
    both = dg.Definitions.merge(build_defs(), theirs).resolve_job_def("both")
    site.publish("2024-01", trips(3))
    with Ticker(site, "watchdog") as watchdog:
        options = {"instance": watchdog.instance, "raise_on_error": False}
        results = [their_job.execute_in_process(**options)]
        results += [both.execute_in_process(partition_key=f"2024-0{n}", **options) for n in (1, 2)]
        watchdog.tick()

    assert [result.success for result in results] == [False] * 3
    assert [alert.splitlines()[0] for alert in hook.received] == [
        "taxi-assets: yellow 2024-02: a load failed"
    ]


def test_overdue_month_is_sent_once(site, hook):
    last = shift(current_month(), -6)
    site.publish(last, trips(3, last))
    with Ticker(site, "tlc_months") as sensor:
        for _ in range(3):
            sensor.tick()

    assert sum(f"{shift(last, 1)} is overdue" in alert for alert in hook.received) == 1
    assert not [
        alert for alert in hook.received if f"{last} is overdue" in alert or shift(last, 4) in alert
    ]


def test_old_month_that_failed_is_not_also_overdue(site, cdn, hook):
    last = shift(current_month(), -6)
    site.publish(last, trips(3, last))
    cdn.fails_downloads = True
    with Ticker(site, "tlc_months") as sensor:
        assert [sensor.tick(), sensor.tick()] == [[last], []]

    assert [title for title in titles(hook) if last in title] == [f"yellow {last}: a load failed"]
    assert f"yellow {shift(last, 1)} is overdue" in titles(hook)


def test_typo_in_a_contract_has_one_alert_and_resends_none(site, hook, history):
    add_run(history, "FAILURE")
    site.materialize("2024-02", instance=history)
    assert history.tell() == 2
    add_run(history, "SUCCESS")

    typo = write(site.root / "contracts" / "mine.yaml", "rulse: {}")
    site.set(CONTRACTS_DIR=typo.parent)
    assert [history.tell(), history.tell()] == [1, 0]
    typo.unlink()

    assert history.tell() == 0
    assert titles(hook) == [
        "yellow 2024-01: the run failed",
        "yellow 2024-02: a load failed",
        "A contract cannot be used",
    ]
    assert "mine.yaml" in hook.received[-1]


def test_run_that_died_has_one_alert_until_a_real_run_mends_it(hook, history):
    add_run(history, "FAILURE", month="2023-12")
    add_run(history, "SUCCESS", month="2023-12")
    add_run(history, "FAILURE", job="load_zones", month=None)
    add_run(history, "SUCCESS", job="load_zones", month=None)
    add_run(history, "FAILURE", job="taxi_intake", month=None, preview=True)
    assert history.tell() == 0

    for expected in (1, 0):
        add_run(history, "FAILURE")
        add_run(history, "SUCCESS", preview=True)
        assert history.tell() == expected
    add_run(history, "SUCCESS")
    add_run(history, "FAILURE")

    assert history.tell() == 1
    assert titles(hook) == ["yellow 2024-01: the run failed"] * 2
    assert "Its process is gone.\nRe-executing it, or `taxi load 2024-01" in hook.received[0]


def test_other_files_do_not_mend_an_intake_that_died(hook, history):
    for _ in range(2):
        add_run(history, "FAILURE", job="taxi_intake", month=None, inbox_files=["a.csv"])
        add_run(history, "SUCCESS", job="taxi_intake", month=None, inbox_files=["b.csv"])
        history.tell()

    assert titles(hook) == ["taxi_intake failed"]


def test_batch_that_a_dead_run_left_has_no_second_alert(site, hook, history, monkeypatch):
    run = add_run(history, "FAILURE")
    monkeypatch.setattr(receive, "abandon", lambda *_: None)  # as after a kill
    monkeypatch.setattr(receive.Intake, "_admit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        site.load(OFFICIAL, trips(3))
    with site.ledger() as ledger:
        batch = ledger.update_batch(1, dagster_run_id=run.run_id)
        assert history.tell() == 1
        abandon(ledger, site.settings, batch, "The process that was reading it stopped.")

    assert (history.tell(), titles(hook)) == (0, ["yellow 2024-01: the run failed"])


def test_error_that_the_ledger_has_is_not_also_a_failed_run(site, hook, history, monkeypatch):
    def full_disk(*_, **__):
        raise OSError("No space left on device")

    site.publish("2024-01", trips(3))
    monkeypatch.setattr(landing, "landing_output", full_disk)
    for _ in range(2):
        assert not site.materialize("2024-01", instance=history).success
        history.tell()

    assert titles(hook) == ["yellow 2024-01: a load failed"]
    assert "No space left on device" in hook.received[0]


def test_refused_inbox_folder_has_one_alert_however_often_it_is_tried(site, hook, monkeypatch):
    write(site.inbox / "table" / "_delta_log" / "00000000000000000000.json", "{}")
    write(site.inbox / "table" / "part-0.parquet", trips(3))
    with Ticker(site, "inbox_files") as sensor:
        sensor.tick()
        for hours in (0, 1):
            later = utc_now() + timedelta(hours=hours)
            monkeypatch.setattr("taxi_assets.defs.intake_sensors.utc_now", lambda at=later: at)
            assert sensor.tick() == ["taxi_intake"]
            add_run(sensor.instance, "SUCCESS", job="taxi_intake", month=None)
            send_alerts(sensor.instance, site.settings, Reporter())
        assert sensor.tick() == []

    assert titles(hook) == ["yellow trips: a load failed"]
    for words in ("table failed, and is tried again at", "Delta", "load the export"):
        assert words in sensor.why_not


@pytest.mark.parametrize(
    "bad", [trips(9, "2023-05"), trips(9, fare_amount=-1.0)], ids=["quarantined", "blocked"]
)
def test_same_bad_bytes_under_a_new_etag_are_no_news(site, hook, history, bad):
    file = site.publish("2024-01", bad)
    for seconds in (1, 2):
        os.utime(file, (seconds, seconds))
        site.materialize("2024-01", instance=history)
        history.tell()
        site.edit_contract(lambda fields, n=seconds: fields["rules"]["R004"].update(reason=f"{n}"))

    assert len({file.etag for file in site.imports()}) == 2
    assert len(hook.received) == 1


def test_source_that_is_down_has_one_alert_for_each_outage(site, hook, history):
    write(
        site.root / "contracts" / "mine.py",
        "import json, pathlib\n"
        "def rows(cursor):\n"
        f"    yield json.loads(pathlib.Path({str(site.root / 'rows.json')!r}).read_text())",
    )
    site.declare(
        "mine",
        fleet="yellow",
        source_type="python",
        source_system="partner",
        function="mine.py:rows",
    )
    for rows, expected in ((None, 1), (None, 0), (trips(3), 0), (None, 1)):
        write(site.root / "rows.json", json.dumps(rows, default=str) if rows else "down")
        site.extract("mine")
        assert history.tell() == expected

    assert titles(hook) == ["mine: a load failed"] * 2


def test_each_restatement_has_its_alert_also_after_a_quarantine(site, hook, history):
    first, second = trips(40), dearer(trips(2), 2) + trips(range(2, 40))
    for version in (first, second, first, second):
        site.publish("2024-01", version)
        with site.step() as step:
            tlc, yellow = open_tlc(site.settings, Reporter()), step.contracts["yellow"]
            finish(step, receive_from_tlc(step.intake, tlc, yellow, "2024-01", Options()).batches)
        history.tell()
    assert titles(hook) == ["yellow 2024-01: the TLC has restated it"] * 3

    site.edit_contract({"on_schema_drift": "quarantine"})
    held = site.load(OFFICIAL, [row | {"novel": 1} for row in trips(41)])
    history.tell()
    site.reprocess(held.batch_id, release=True)
    history.tell()

    assert titles(hook).count("yellow 2024-01: a file is quarantined") == 1
    assert "Trips added: 1. Removed: 0. Changed: 2" in hook.received[-1]


def test_rule_over_its_tolerance_is_no_news_when_a_further_file_breaks_it(site, hook, history):
    for first in (0, 10):
        rows = trips(range(first, first + 9)) + trips([first + 9], trip_distance=-1.0)
        site.load(f"{first}.csv", rows)
        history.tell()

    assert titles(hook) == ["yellow 2024-01: R004 over tolerance"]


def test_incomplete_months_of_a_backfill_make_one_message(site, hook, history):
    def report(trips_per_day):
        lines = [f"2024-0{n},Yellow,{trips_per_day}" for n in (1, 2, 3)]
        text = "\n".join(["Month/Year,License Class,Trips Per Day", *lines])
        write(site.tlc.parent / "misc" / "data_reports_monthly.csv", text)
        with site.step() as step:
            tlc = open_tlc(site.settings, Reporter())
            Reference(step.worker, step.warehouse).fetch(tlc, [MONTHLY_REPORT_FILE])

    report(100)
    backfill = add_run(history, "STARTED", month="2024-03")
    for month in ("2024-01", "2024-02"):
        site.load(f"yellow_tripdata_{month}.parquet", trips(9, month))
        assert history.tell() == 0
    history.report_run_canceled(backfill)
    assert history.tell() == 2
    report(200)  # other figures, but the same fault
    site.load("yellow_tripdata_2024-03.parquet", trips(9, "2024-03"))
    assert [history.tell(), history.tell()] == [1, 0]

    assert titles(hook) == ["2 months are incomplete", "yellow 2024-03 is incomplete"]
    assert "It has 9 rows, and the TLC reports 3,100 trips" in hook.received[0]
    assert "`taxi accept 2024-03 --fleet yellow --reason" in hook.received[1]


def test_broken_channel_fails_nothing_and_is_tried_again(site, hook):
    hook.status = 500
    site.set(ALERT_URLS=f"nonsense://hunter2 {hook.url}")

    result = site.taxi("load", site.file("a.csv", trips(9) + trips(1, trip_distance=-1.0)))

    assert "did not take an alert" in result.stderr
    assert "hunter2" not in result.output
    assert "Address 2" in site.taxi("status", "--check", status=1).stdout
    site.set(ALERT_URLS=hook.url)
    with Ticker(site, "watchdog") as watchdog:
        with pytest.raises(dg.Failure, match=r"Address 1 .* did not take an alert"):
            watchdog.tick()
        hook.status = 200
        watchdog.tick()
    assert (len(hook.received), watchdog.why_not) == (1, "Dead runs failed: 0. Alerts sent: 1.")
    site.taxi("status", "--check")


def test_blocked_month_has_one_alert_whose_step_works(site, hook):
    site.publish("2024-01", trips(600) + trips(400, fare_amount=-1.0))
    site.taxi("load", "2024-01", status=1)
    site.taxi("load", "2024-01", status=1)

    (alert,) = hook.received
    assert "yellow 2024-01: a file is blocked" in alert
    assert "R005" in alert
    site.taxi(*re.search("`taxi (.*?)`", alert)[1].split())
    assert site.count() == 600


def test_failed_month_has_one_alert_beside_its_quarantined_file_until_it_fails_anew(site, hook):
    write(site.inbox / "junk.csv", "nonsense")
    for _ in range(3):
        site.taxi("load", "2024-01", status=1)
    assert sorted(alert.splitlines()[0] for alert in hook.received) == [
        "taxi-assets: yellow 2024-01: a load failed",
        "taxi-assets: yellow trips: a file is quarantined",
    ]

    file = site.publish("2024-01", trips(3))
    site.taxi("load", "2024-01")
    site.taxi("unload", "2024-01")  # whose failure on purpose is no news
    assert len(hook.received) == 2
    file.unlink()
    site.taxi("load", "2024-01", status=1)
    assert len(hook.received) == 3


@pytest.mark.server
def test_slack_style_webhook(site):
    posted = []

    def answer(request):
        body = request.rfile.read(int(request.headers["Content-Length"]))
        posted.append((request.path, json.loads(body)["text"]))
        request.reply(200, b"ok")

    with serving(answer) as url:  # Apprise's Slack address cannot name a host; Mattermost's can
        site.set(ALERT_URLS=f"{url.replace('http', 'mmost')}/token")
        site.taxi("load", site.file("a_2024-01.csv", "nonsense"), status=1)

    ((path, text),) = posted
    assert path == "/hooks/token"
    assert "yellow 2024-01: a file is quarantined" in text


def test_many_alerts_make_one_message(site, hook):
    site.taxi(
        "load", *(site.file(f"{number}.csv", f"nonsense {number}") for number in range(7)), status=1
    )

    assert [alert.splitlines()[0] for alert in hook.received] == [
        "taxi-assets: 7 things need attention"
    ]


@pytest.mark.server
def test_email(site):
    mails = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    smtp = Controller(Mailbox(), hostname="127.0.0.1", port=port)
    smtp.start()
    try:
        site.set(ALERT_URLS=f"mailto://127.0.0.1:{port}?from=taxi@example.com&to=ops@example.com")
        site.taxi("load", site.file("a&b_2024-01.csv", "nonsense"), status=1)
    finally:
        smtp.stop()

    assert [mail["Subject"] for mail in mails] == [
        "taxi-assets: yellow 2024-01: a file is quarantined"
    ]
    assert "b_2024-01.csv (batch 1)" in mails[0].get_body().get_content()
