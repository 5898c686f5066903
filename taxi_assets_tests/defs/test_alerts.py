"""Alerts, against loopback HTTP and SMTP servers."""

import email
import email.policy
import json
import re
import socket
from types import SimpleNamespace

import dagster as dg
import pytest
from aiosmtpd.controller import Controller

from taxi_assets import build_defs, monthly_partitions
from taxi_assets.months import current_month, shift
from taxi_assets_tests.loopback import serving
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


def test_each_kind_is_sent_once_with_month_cause_and_next_step(any_site, hook):
    site = any_site
    site.taxi("load", site.file("a_2024-01.csv", trips(9) + trips(1, trip_distance=-1.0)))
    write(site.inbox / "b_2024-02.csv", "nonsense")
    with Ticker(site, "watchdog") as watchdog:
        site.materialize("2024-02", instance=watchdog.instance, fetch=False)
        site.materialize("2024-03", instance=watchdog.instance)
        for _ in range(2):
            watchdog.tick()

    rule, failed, quarantined = hook.received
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
        "taxi-assets: yellow 2024-02: the run failed"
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
        "taxi-assets: yellow 2024-01: the run failed",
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
