"""The TLC client against a loopback server."""

import hashlib
import os
import socket
import time
from types import SimpleNamespace

import pytest

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.ledger.month_state import read_account
from taxi_assets.months import current_month, shift
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.sources.tlc import mirrors
from taxi_assets.sources.tlc.base import ending_of
from taxi_assets.sources.tlc.connect import open_tlc
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.from_tlc import receive_from_tlc
from taxi_assets_tests.site import finish
from taxi_assets_tests.trips import trips


def answering(status, **headers):
    return lambda request, _: request.reply(status, headers=headers)


def test_download_then_unchanged_then_republished(site, cdn):
    site.publish("2024-01", trips(10))
    site.taxi("load", "2024-01")
    assert "already loaded" in site.taxi("load", "2024-01").stdout
    assert len(site.imports()) == 1

    site.publish("2024-01", trips(12))

    assert "replacing 1" in site.taxi("load", "2024-01").stdout
    assert (site.count(), sum("tripdata" in name for _, name in cdn.requests)) == (12, 3)


@pytest.mark.parametrize(
    "fault",
    [
        answering(403),
        answering(503),
        lambda request, body: request.reply(200, body, sent=100),
        lambda request, body: request.reply(200, body[:100], {"Content-Length": None}),
        lambda request, body: request.reply(200, b"<html>Sign in</html>"),
        lambda request, body: time.sleep(0.6),
    ],
    ids=["403", "503", "cut", "cut without length", "portal", "silence"],
)
def test_fault_is_retried_and_never_kept(site, cdn, fault):
    site.set(HTTP_RETRIES=1, HTTP_TIMEOUT_SECONDS=0.4)
    site.publish("2024-01", trips(10))
    cdn.faults = [fault] * 3

    assert cdn.url in site.taxi("load", "2024-01", status=1).stderr
    assert not [
        path for path in site.data.rglob("*") if "tripdata" in path.name or "partial" in path.name
    ]
    site.taxi("load", "2024-01")
    assert site.count() == 10


def test_retry_after_is_honoured(site, cdn):
    site.publish("2024-01", trips(10))
    moments = []

    def limited(request, _):
        moments.append(time.monotonic())
        request.reply(429, headers={"Retry-After": 1})

    cdn.faults = [
        limited,
        lambda request, body: (moments.append(time.monotonic()), request.reply(200, body)),
    ]
    site.taxi("load", "2024-01")

    assert moments[1] - moments[0] >= 1


def test_403_means_unpublished_only_for_a_recent_month(site, cdn):
    assert "has not published" in site.taxi("load", shift(current_month(), -1), status=1).stderr
    assert (
        f"{cdn.url}yellow_tripdata_2019-01.parquet answered 403"
        in site.taxi("load", "2019-01", status=1).stderr
    )


def test_block_in_a_range_is_waited_out(site, cdn):
    for month in ("2024-01", "2024-02"):
        site.publish(month, trips(5, month))
    site.taxi("load", "2024-01")
    cdn.faults = [answering(403)] * 9  # more than the retries

    assert "limiting requests" in site.taxi("load", "2024-02").stderr
    assert site.count() == 10


def test_lasting_block_ends_the_requests_and_is_not_taken_for_unpublished(site, cdn):
    site.publish("2024-01", trips(5))
    site.taxi("load", "2024-01")
    cdn.blocked, recent = True, shift(current_month(), -1)

    said = site.taxi("load", f"{shift(recent, -9)}..{recent}", status=1).stderr

    assert (said.count("is blocking requests"), "not published" in said) == (10, False)
    assert ("GET", f"yellow_tripdata_{recent}.parquet") not in cdn.requests


def test_missing_month_is_not_taken_for_a_block(site, cdn):
    site.publish("2024-01", trips(5))
    site.taxi("load", "2024-01")

    assert "limiting requests. Waiting" not in site.taxi("load", "2024-02", status=1).stderr


def test_firewalls_challenge_names_the_way_round(site, cdn):
    cdn.faults = [answering(202, **{"x-amzn-waf-action": "challenge"})]

    assert "download it in a browser" in site.taxi("load", "2024-01", status=1).stderr


def test_latest_takes_the_newest_published_month(site, cdn):
    assert "offers no yellow month" in site.taxi("load", "latest", status=1).stderr
    for back in (3, 4):
        site.publish(shift(current_month(), -back), trips(5, shift(current_month(), -back)))

    site.taxi("load", "latest")

    assert site.one("SELECT DISTINCT source_month FROM core.Trip") == shift(current_month(), -3)


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


def test_unreachable_tlc_is_on_record_and_leaks_no_password(site, closed_port):
    site.set(API_BASE_URL=f"http://me:hunter2@127.0.0.1:{closed_port}/x/?token=hunter2")

    result = site.taxi("load", "2024-01", status=1)

    assert len(result.output.splitlines()) == 1
    assert "could not be reached" in site.one("SELECT error_message FROM ops.ExecutionError")
    assert "hunter2" not in result.output
    assert not [
        path for path in site.data.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]


def test_loaded_month_only_warns_when_the_tlc_is_out_of_reach(site, cdn):
    site.publish("2024-01", trips(10))
    site.taxi("load", "2024-01")
    cdn.blocked = True

    assert "warning: 2024-01 stays as it is" in site.taxi("load", "2024-01").stderr


def test_month_is_behind_from_a_failed_download_of_a_new_version_until_that_is_settled(site, cdn):
    def load():
        with site.step() as step:
            tlc, yellow = open_tlc(site.settings, Reporter()), step.contracts["yellow"]
            finish(step, receive_from_tlc(step.intake, tlc, yellow, "2024-01", Options()).batches)
        return kinds()

    def kinds():
        with site.ledger() as ledger:
            return [problem.kind for problem in read_account(ledger, {}).problems]

    site.set(HTTP_RETRIES=0)
    site.publish("2024-01", trips(10))
    load()
    cdn.fails_downloads = True
    assert load() == []

    site.publish("2024-01", trips(11))
    assert "2024-01 is behind: the TLC has" in site.taxi("load", "2024-01", status=1).stderr
    assert load() == ["behind"]
    cdn.blocked = True  # which says nothing of its version
    assert load() == ["behind"]
    cdn.blocked = False
    site.publish("2024-01", trips(10))
    assert load() == []

    site.publish("2024-01", trips(11))
    assert load() == ["behind"]
    site.taxi("unload", site.batches()[-1].batch_id)
    assert (kinds(), load()) == ([], [])

    file = site.publish("2024-01", trips(12))
    assert load() == ["behind"]
    site.load(file)  # as after a download in a browser
    assert (kinds(), load(), site.count()) == ([], [], 12)


def test_download_that_breaks_off_has_shown_the_new_version(site, cdn):
    site.set(HTTP_RETRIES=0)
    site.load(site.publish("2024-01", trips(10)))
    site.publish("2024-01", trips(11))
    cdn.faults = [lambda request, body: request.reply(200, body, sent=100), answering(503)]

    assert "is behind" in site.taxi("load", "2024-01", status=1).stderr


def test_new_version_that_a_mirror_does_not_let_be_read_is_behind(site, monkeypatch):
    def denied(*_):
        raise PermissionError(13, "Permission denied")

    site.load(site.publish("2024-01", trips(10)))
    site.publish("2024-01", trips(11))
    monkeypatch.setattr(mirrors, "shutil", SimpleNamespace(copyfile=denied))

    said = site.taxi("load", "2024-01", status=1).stderr

    assert "2024-01 is behind" in said
    assert "cannot be read: Permission denied" in said


def test_only_the_ending_of_a_large_file_is_read_to_tell_its_version(site, cdn):
    cdn.sends_etags, cdn.sends_ranges = False, True
    file = site.publish("2024-01", os.urandom(200_000))

    found = open_tlc(site.settings, Reporter()).look(load_contracts()["yellow"], "2024-01")

    assert (found.size, found.ending) == (200_000, ending_of(file))
    assert found.ending == hashlib.sha256(file.read_bytes()[-65_536:]).hexdigest()[:16]


def test_samples_and_trials_never_count_as_fetched(site, cdn):
    site.publish("2024-01", trips(30))
    site.taxi("load", site.file("sample_2024-01.csv", trips(3)))
    assert cdn.requests == []
    site.taxi("load", "2024-01", "--max-rows", 5)
    assert site.count() == 5

    site.taxi("load", "2024-01")

    assert site.count() == 30


def test_quarantined_file_is_not_downloaded_again(site, cdn):
    site.publish("2024-02", trips(10))
    for _ in range(2):
        assert "is quarantined (batch 1)" in site.taxi("load", "2024-02", status=1).stderr

    assert len(site.imports()) == 1


def test_unloaded_month_can_be_fetched_again(site, cdn):
    site.publish("2024-01", trips(10))
    site.taxi("load", "2024-01")
    site.taxi("unload", 1)

    site.taxi("load", "2024-01")

    assert site.count() == 10
