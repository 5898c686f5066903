"""The stream source, against librdkafka's mock cluster."""

import os
import random
import socket
from contextlib import closing
from datetime import datetime, timedelta

import pyarrow.parquet as pq
import pytest

from taxi_assets.contracts.catalog import load_sources
from taxi_assets.errors import TaxiError
from taxi_assets.sources.stream import events_file
from taxi_assets_tests.faults.harness import run
from taxi_assets_tests.sources.kafka import (
    CONTRACT,
    LOAD,
    PARTITIONS,
    Cluster,
    as_json,
    debezium,
    hashes,
)
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import DROPOFF, PICKUP, trip, trips

FHV = {"dispatching_base_num": "B1", "pickup_datetime": "2024-01-05 10:00:00"}


def test_events_load_in_bounded_batches_with_their_offsets(site, kafka):
    site.declare("live", **CONTRACT, batch_events=4)
    kafka.send(trips(6))
    site.taxi(*LOAD)
    assert "nothing new" in site.taxi(*LOAD).stdout
    kafka.send(trips([6], "2024-02"), partition=2)

    site.extract("live")

    assert site.hashes() == hashes(trips(6) + trips([6], "2024-02"))
    files = site.imports()
    assert [file.source_details["offsets"] for file in files] == [
        {"0": [0, 3]},
        {"0": [4, 5]},
        {"2": [0, 0]},
    ]
    assert site.count("ops.DataQualityIssue") == 0
    in_bronze = pq.read_table(site.settings.bronze / files[2].bronze_path)
    assert in_bronze["_taxi_event"].to_pylist() == [as_json(trip(6, "2024-02")).decode()]


@pytest.mark.parametrize("bound", [{"batch_seconds": 1e-6}, {"batch_megabytes": 1}])
def test_batch_ends_at_its_time_or_its_size(site, kafka, bound):
    site.declare("live", **CONTRACT, **bound)
    kafka.send(trips(4100))

    assert len(site.extract("live")) > 1
    assert site.count() == 4100


BAD = [b'{"broken', b"[1]", b"\xff\x00", b"", None, b"{}", b'{"a": "' + b"x" * 200_000 + b'"}']
BAD += [trip(20, **{PICKUP: "01/02/2024 10:00"}), trip(21, fare_amount={"a": 1})]


def test_bad_events_are_rejected_without_stopping_the_rest(site, kafka):
    shouting = {name.upper(): value for name, value in trip(3).items()}
    odd_names = trip(4) | {f"x'\"/{number}": 1 for number in range(600)}
    kafka.send([*trips(3), *BAD, shouting, odd_names])
    site.extract("live")
    kafka.send(BAD[:2])
    site.taxi(*LOAD)
    kafka.send(trips([5]))

    site.extract("live")

    assert site.hashes() == hashes(trips(6))
    assert site.count("staging.YellowTripRejected") == len(BAD) + 2
    assert site.count("""staging.YellowTripRejected WHERE malformed_line = '{"broken'""") == 2
    assert all(batch.is_current for batch in site.batches())


def test_replay_doubles_nothing_and_restores_what_was_unloaded(site, kafka):
    site.declare("live", **CONTRACT | {"fleet": "fhv"})
    kafka.send([FHV] * 3)
    kafka.send([FHV] * 2, partition=1)
    site.extract("live")
    site.extract("live", "0..1")
    assert site.count("core.FhvTrip") == 5
    site.taxi("unload", 1, 2)

    site.taxi(*LOAD, "--window", "0:1..99")

    assert site.count("core.FhvTrip") == 2
    assert site.extract("live") == []
    assert "not a window" in str(site.extract("live", "50..60")[0].refusal)


@pytest.mark.parametrize(
    "moment", ["stages.intake.landing_folders:LandingFolders.keep_in_bronze", "InsertLanding"]
)
def test_kill_loses_and_doubles_no_event(site, kafka, moment):
    site.declare("live", **CONTRACT | {"fleet": "fhv"})
    kafka.send([FHV] * 3)
    assert run(*LOAD, die_at=moment) < 0
    kafka.send([FHV] * 2)

    site.extract("live")

    assert site.count("core.FhvTrip") == site.count("landing.FhvTripRaw") == 5


def test_gap_left_by_retention_is_reported_and_the_rest_is_loaded(site, kafka):
    kafka.send(trips(2))
    site.extract("live")
    for number in range(2, 70):
        kafka.send([trip(number, padding=os.urandom(45_000).hex())])

    said = site.taxi(*LOAD, status=1).stderr

    ((first, last),) = site.imports()[-1].source_details["gaps"].values()
    assert f"deleted {last - 1} events that were never read (0:{first}..{last})" in said
    assert site.hashes() == hashes(trips([0, 1, *range(last + 1, 70)]))
    assert "never read" in site.taxi("status", "--check", status=1).stdout
    assert site.extract("live") == []


@pytest.mark.parametrize("seed", range(3))
def test_core_follows_debezium_however_events_fall_into_batches(site, kafka, seed):
    chance, table = random.Random(seed), {}
    site.declare("live", **CONTRACT, batch_events=9, primary_key=["id"] if seed == 2 else None)
    for round_number in range(3):
        for number in range(round_number * 12, round_number * 12 + 12):
            key = chance.randrange(6)
            where = {"partition": key % PARTITIONS, "key": {"id": key}}
            if key in table and chance.random() < 0.4:
                del table[key]
                kafka.send([debezium("d", {"id": key}), None], **where)
            else:
                op = "u" if key in table else chance.choice("cr")
                table[key] = trip(number, chance.choice(["2024-01", "2024-02"]))
                kafka.send([debezium(op, table[key] | {"id": key}, with_schema=seed == 1)], **where)

        assert not any(receipt.refusal for receipt in site.extract("live"))

        assert site.hashes() == hashes(table.values())
    for window in ("0..2", "0..99"):
        site.extract("live", window)
        assert site.hashes() == hashes(table.values())
    assert site.count("staging.YellowTripRejected") == 0
    site.assert_reconciled()


def test_events_of_one_night_are_not_taken_for_utc(site, kafka):
    starts = [datetime(2024, 1, 5, 14) + timedelta(seconds=50 * n) for n in range(1150)]
    kafka.send(trip(**{PICKUP: start, DROPOFF: start + timedelta(minutes=9)}) for start in starts)

    site.extract("live")

    assert site.count() == 1150


def spelled_times(first):
    """For each of Debezium's types: how it writes a time on New York's clock in January."""

    def count(unit):
        return lambda time: (
            (time - datetime(1970, 1, 1)) // timedelta(microseconds=1) * unit // 1000
        )

    types = [
        ("org.apache.kafka.connect.data.Timestamp", count(1)),
        ("io.debezium.time.Timestamp", count(1)),
        ("io.debezium.time.MicroTimestamp", count(1000)),
        ("io.debezium.time.NanoTimestamp", count(1000_000)),
        (
            "io.debezium.time.ZonedTimestamp",
            lambda t: f"{(t + timedelta(hours=6)):%Y-%m-%dT%H:%M:%S.%f}+01:00",
        ),
        (
            "io.debezium.time.ZonedTimestamp",
            lambda t: f"{(t + timedelta(hours=5)):%Y-%m-%dT%H:%M:%S.%f}000Z",
        ),
        ("io.debezium.time.IsoTimestamp", lambda time: f"{time:%Y-%m-%dT%H:%M:%S.%f}Z"),
    ]
    for number, (name, spell) in enumerate(types):
        wanted = trip(first + number)
        wanted[DROPOFF] += timedelta(milliseconds=123)
        yield wanted, name, wanted | {column: spell(wanted[column]) for column in (PICKUP, DROPOFF)}


def test_each_of_debeziums_types_of_time_gives_new_yorks_clock(site, kafka):
    expected = []
    for wanted, name, row in spelled_times(0):
        fields = [{"field": column, "name": name} for column in (PICKUP, DROPOFF)]
        schema = {"fields": [{"field": "after", "fields": fields}]}
        kafka.send([{"schema": schema, "payload": debezium("c", row)}])
        expected.append(wanted)
    for wanted, _, row in [*spelled_times(20)][:-2]:  # which need no schema
        kafka.send([row | {"__op": "c", "created_at": "2024-01-01T00:00:00Z"}])
        expected.append(wanted)
    # A number shows that the mode is not isostring, so the other time does have a zone.
    kafka.send([debezium("c", trip(40) | {DROPOFF: labelled(trip(40))[DROPOFF]})])

    site.extract("live")

    assert site.hashes() == hashes([*expected, trip(40)])


@pytest.mark.parametrize(("answer", "hours"), [("local", 0), ("utc", 5)])
def test_time_with_a_z_and_no_schema_is_asked_about(site, kafka, answer, hours):
    kafka.send([debezium("c", labelled(trip(), hours))], key={"id": 1})

    (held,) = site.extract("live")

    assert "time.precision.mode=isostring" in str(held.refusal)
    site.set(ZONED_TIMES=answer)
    site.extract("live")
    assert site.hashes() == hashes([trip()])


def labelled(row, hours=5):
    """Its times as Debezium writes those with a zone."""
    return row | {
        name: f"{row[name] + timedelta(hours=hours):%Y-%m-%dT%H:%M:%S.%fZ}"
        for name in (PICKUP, DROPOFF)
    }


def flattened(op, row, marks=("__op", "__deleted")):
    """As ExtractNewRecordState writes it. With no marks, only its schema shows Debezium."""
    added = {"__op": op, "__deleted": str(op == "d").lower()}
    if marks:
        return labelled(row) | {name: added[name] for name in marks}
    fields = [{"field": n, "name": "io.debezium.time.ZonedTimestamp"} for n in (PICKUP, DROPOFF)]
    return None if op == "d" else {"schema": {"fields": fields}, "payload": labelled(row)}


@pytest.mark.parametrize("marks", [("__op", "__deleted"), ("__op",), ("__deleted",), ()])
def test_core_follows_flattened_events_among_whole_ones(site, kafka, marks):
    site.set(ZONED_TIMES="utc")
    chance, table = random.Random(len("".join(marks))), {}
    for round_number in range(2):
        for number in range(round_number * 12, round_number * 12 + 12):
            key = chance.randrange(6)
            op = chance.choice("uud") if key in table else "c"
            row = table.pop(key) if op == "d" else trip(number)
            table |= {} if op == "d" else {key: row}
            row = row | {"id": key}
            event = debezium(op, row) if number % 4 == 3 else flattened(op, row, marks)
            kafka.send([event], key={"id": key})

        assert not any(receipt.refusal for receipt in site.extract("live"))

        assert site.hashes() == hashes(table.values())


@pytest.mark.parametrize(("times", "hours"), [("utc", 5), ("local", 0)])
def test_debeziums_times_follow_the_contracts_clock_and_are_converted_once(
    site, kafka, times, hours
):
    site.declare("live", **CONTRACT, times=times)
    kafka.send([debezium("c", labelled(trip(1), hours)), labelled(trip(2), hours) | {"__op": "c"}])

    site.extract("live")

    assert site.hashes() == hashes(trips([1, 2]))


def test_flattened_change_without_a_key_is_no_second_trip(site, kafka):
    site.set(ZONED_TIMES="utc")
    kafka.send([flattened("c", trip(1)), flattened("u", trip(2)), flattened("d", trip(3))])

    report, _ = site.extract("live")

    assert "2 events of rides cannot be applied" in str(report.refusal)
    assert site.hashes() == hashes([trip(1)])


@pytest.mark.parametrize("key", [lambda number: {"id": number}, str], ids=["object", "text"])
def test_replay_mends_flattened_events_that_were_taken_for_plain_ones(
    site, kafka, monkeypatch, key
):
    for number, (op, its_id) in enumerate([("c", 1), ("c", 2), ("u", 1), ("d", 2)]):
        kafka.send([flattened(op, trip(number) | {"id": its_id})], key=key(its_id))
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(events_file, "SIGNS", ())
        earlier_release.setattr(events_file, "key_of", lambda _: None)
        earlier_release.setattr(events_file, "MESSAGE_KEY", "_taxi_not_read")
        site.declare("live", **CONTRACT, times="local")
        site.extract("live")
    site.declare("live", **CONTRACT, times="utc")
    assert site.count() == 4

    site.extract("live", "0..99")

    assert site.hashes() == hashes([trip(2)])


def test_change_reaches_a_row_that_came_before_its_topic_had_a_key(site, kafka):
    site.set(ZONED_TIMES="utc")
    kafka.send([trip(1) | {"id": 1}, trip(2) | {"id": 2}])
    site.extract("live")
    kafka.send([flattened("u", trip(3) | {"id": 1})], key={"id": 1})

    site.extract("live")

    assert site.hashes() == hashes(trips([2, 3]))


@pytest.mark.parametrize(
    ("answer", "left"), [({"primary_key": ["id"]}, [2, 3]), ({"append_only": True}, [1, 2, 3])]
)
def test_key_that_comes_again_in_an_unmarked_event_is_asked_about(site, kafka, answer, left):
    for number in (1, 2):
        kafka.send([trip(number) | {"id": number}], key={"id": number})
    site.extract("live")
    site.extract("live", "0..1")
    kafka.send([trip(3) | {"id": 1}], key={"id": 1})

    (held,) = site.extract("live")

    assert "0:2 has the same Kafka key" in str(held.refusal)
    assert site.hashes() == hashes(trips([1, 2]))
    site.declare("live", **CONTRACT | answer)
    site.extract("live")
    assert site.hashes() == hashes(trips(left))


def test_change_that_cannot_be_applied_is_reported(site, kafka):
    kafka.send([debezium("c", trip()), debezium("u", trip(1)), debezium("t", {})])

    report, kept = site.extract("live")

    assert "2 events of rides cannot be applied" in str(report.refusal)
    assert not kept.refusal
    assert site.hashes() == hashes([trip()])
    assert site.count("staging.YellowTripRejected") == 2


def test_sensor_loads_events_and_then_rests(site, kafka):
    kafka.send(trips(3))
    with Ticker(site, "live_rows") as sensor:
        assert sensor.tick() == ["extract_live"]
        assert sensor.tick() == ["2024-01"]
    with Ticker(site, "live_rows") as sensor:
        assert sensor.tick() == []
        assert sensor.why_not == "The source has nothing new."

    assert site.count() == 3


def test_problems_are_named_without_secrets(site, kafka, monkeypatch):
    kafka.send(trips(3))
    site.extract("live")
    with closing(Cluster()) as another:
        monkeypatch.setenv("BROKERS", another.address)
        assert "made anew" in str(site.extract("live")[0].refusal)
        site.declare("live", **CONTRACT | {"topic": "other"})
        assert "no topic other" in str(site.extract("live")[0].refusal)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("BROKERS", f"127.0.0.1:{closed.getsockname()[1]}")
        site.set(HTTP_TIMEOUT_SECONDS=1)
        assert "Connection refused" in str(site.extract("live")[0].refusal)

    monkeypatch.setenv("SECRET", "hunter2")
    site.declare("live", **CONTRACT, options_env={"security.protocol": "SECRET"})
    said = str(site.extract("live")[0].refusal)
    assert "security.protocol" in said
    assert "hunter2" not in said

    site.declare("live", **CONTRACT, options={"sasl.password": "hunter2"})
    with pytest.raises(TaxiError, match="options_env"):
        load_sources(site.settings.contracts_dir)
