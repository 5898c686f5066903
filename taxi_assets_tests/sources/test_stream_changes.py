"""What only earlier events can explain: tombstones, and values that Debezium leaves out."""

import base64
import json
import random

import pyarrow.parquet as pq
import pytest

from taxi_assets.sources.stream import events_file
from taxi_assets_tests.sources.kafka import CONTRACT, LOAD, debezium, hashes
from taxi_assets_tests.trips import trip, trips

FLAG = "store_and_fwd_flag"
UNAVAILABLE = "__debezium_unavailable_value"
IN_BASE64 = base64.b64encode(UNAVAILABLE.encode()).decode()
FORMS = [UNAVAILABLE, IN_BASE64, [UNAVAILABLE], [IN_BASE64], [*UNAVAILABLE.encode()]]
FORMS += [{UNAVAILABLE: UNAVAILABLE}, json.dumps({UNAVAILABLE: UNAVAILABLE})]
KEYS = {
    "text": lambda number: f"ride-{number}".encode(),
    "bytes": lambda number: (200 + number).to_bytes(4, "big"),
    "field": lambda number: {"id": number},
    "no field": lambda number: {"ride": number},
}


def last_extract(site):
    return pq.read_table(site.settings.bronze / site.imports()[-1].bronze_path)


@pytest.mark.parametrize(
    ("form", "primary_key"),
    [*((form, None) for form in KEYS), ("text", ["id"]), ("bytes", ["_taxi_message_key"])],
)
def test_tombstone_deletes_the_row_that_came_with_its_key(site, kafka, form, primary_key):
    site.declare("live", **CONTRACT, primary_key=primary_key)
    chance, table = random.Random(form), {}
    for round_number in range(2):
        for number in range(round_number * 14, round_number * 14 + 14):
            key = chance.randrange(5)
            is_an_update = primary_key and chance.random() < 0.4
            if key in table and not is_an_update:
                del table[key]
            else:
                table[key] = trip(number) | {"id": key}
            kafka.send([table.get(key)], key % 2, KEYS[form](key))

        assert not any(receipt.refusal for receipt in site.extract("live"))

        assert site.hashes() == hashes(table.values())
    site.extract("live", "0..4")
    assert site.hashes() == hashes(table.values())
    assert site.count("staging.YellowTripRejected") == 0


def test_tombstone_that_finds_no_row_says_so_and_is_not_read_again(site, kafka):
    kafka.send([trip(1)], key=b"a")
    site.extract("live")
    kafka.send([None, None], key=b"b")

    assert "1 deletions in rides found no row" in site.taxi(*LOAD).stderr

    assert site.imports()[-1].source_details["position"]["0"] == 3
    assert (site.extract("live"), site.hashes()) == ([], hashes([trip(1)]))


def test_replay_applies_tombstones_to_rows_whose_keys_were_not_kept(site, kafka, monkeypatch):
    for number in (1, 2):
        kafka.send([trip(number)], key=KEYS["text"](number))
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(events_file, "MESSAGE_KEY", "_taxi_not_read")
        site.extract("live")
    kafka.send([None], key=KEYS["text"](1))
    site.extract("live")
    assert site.count() == 2

    site.extract("live", "0..99")

    assert site.hashes() == hashes([trip(2)])


def test_key_of_several_rows_is_asked_about_and_its_tombstone_is_not_guessed_at(site, kafka):
    kafka.send(trips(2), key=b"vendor")
    (held,) = site.extract("live")
    assert "0:1 has the same Kafka key" in str(held.refusal)
    site.declare("live", **CONTRACT, append_only=True)
    site.extract("live")
    kafka.send([None], key=b"vendor")

    report, _ = site.extract("live")

    assert "0:2, changes a Kafka key that 2 rows have" in str(report.refusal)
    assert (site.extract("live"), site.hashes()) == ([], hashes(trips(2)))


@pytest.mark.parametrize("shape", ["whole", "flattened", "unmarked"])
def test_unavailable_value_keeps_the_one_before(site, kafka, shape):
    def send(op, number, flag, notes):
        row = trip(number) | {"id": 1, FLAG: flag} | {f"n{at}": v for at, v in enumerate(notes)}
        marked = debezium(op, row) if shape == "whole" else row | {"__op": op}
        kafka.send([row if shape == "unmarked" else marked], key={"id": 1})

    site.declare("live", **CONTRACT, primary_key=["id"] if shape == "unmarked" else None)
    notes = [f"note {at}" for at in range(len(FORMS))]
    send("c", 0, "N", notes)
    send("u", 1, "Y", FORMS)
    send("u", 2, IN_BASE64, [None, *FORMS[1:]])
    site.extract("live")
    send("u", 3, UNAVAILABLE, FORMS)

    site.extract("live")

    (row,) = last_extract(site).to_pylist()
    assert [row[f"n{at}"] for at in range(len(FORMS))] == [None, *notes[1:]]
    assert site.sql(f"SELECT fare_amount, {FLAG} FROM core.Trip") == [(8.5, "Y")]
    assert site.count("staging.YellowTripRejected") == 0


def test_unavailable_value_that_no_event_gave_is_not_made_up(site, kafka):
    with_before = debezium("u", trip(3, **{FLAG: UNAVAILABLE})) | {"before": {FLAG: "Y"}}
    kafka.send([debezium("u", trip(1, **{FLAG: UNAVAILABLE}))], key={"id": 1})
    kafka.send([debezium("u", trip(2, notes=IN_BASE64))], key={"id": 2})
    kafka.send([with_before], key={"id": 3})

    report, _ = site.extract("live")

    assert f"0:0, lacks its {FLAG}" in str(report.refusal)
    assert site.sql(f"SELECT fare_amount, {FLAG} FROM core.Trip ORDER BY 1") == [
        (7.5, "N"),
        (8.5, "Y"),
    ]
    assert UNAVAILABLE in last_extract(site)["notes"].to_pylist()
