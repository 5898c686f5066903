"""The Python source: dlt against a loopback API, and functions of other shapes."""

import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from taxi_assets.storage.files import shipped
from taxi_assets_tests.faults.harness import run
from taxi_assets_tests.loopback import serving
from taxi_assets_tests.sources.origin import with_ids
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import row_hash, trip, trips, write

TOKEN = "s3cret/token"


def declare(site, body, **fields):
    head = "import pyarrow as pa\nfrom taxi_assets_tests.trips import trip, trips\n"
    write(site.root / "contracts" / "mine.py", f"{head}def rows(cursor, **given):\n    {body}\n")
    contract = {"source_type": "python", "fleet": "yellow", "source_system": "partner"}
    site.declare("mine", **contract | {"function": "mine.py:rows"} | fields)


def test_example_reads_a_rest_api_with_dlt(site, monkeypatch):
    rides, asked = [row | {"updated_at": "1"} for row in with_ids(trips(5))], []

    def answer(request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        since, start = query.get("since", ""), int(query.get("start", 0))
        asked.append(since)
        found = [ride for ride in rides if ride["updated_at"] >= since]
        following = f"{url}/rides?since={since}&start={start + 2}" if found[start + 2 :] else None
        page = json.dumps({"data": found[start : start + 2], "next": following}, default=str)
        is_allowed = request.headers["Authorization"] == f"Bearer {TOKEN}"
        request.reply(200 if is_allowed else 401, page.encode())

    with serving(answer) as url:
        for name, value in {"PARTNER_URL": url, "PARTNER_TOKEN": TOKEN}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
        monkeypatch.setenv("DLT_DATA_DIR", str(site.root / "dlt"))
        site.set(CONTRACTS_DIR=shipped("contracts") / "examples")
        site.taxi("load", "--source", "partner_api")
        assert site.extract("partner_api") == []
        rides[0] = trip(9, "2024-02") | {"id": 0, "updated_at": "2"}
        site.extract("partner_api")

    assert site.hashes() == sorted(map(row_hash, [trip(9, "2024-02"), *trips([1, 2, 3, 4])]))
    assert (asked[0], asked[-1]) == ("", "1")
    assert [(f.row_count, f.source_details["cursor"]) for f in site.imports()] == [
        (5, {"updated_at": "1"}),
        (1, {"updated_at": "2"}),
    ]
    assert site.count("ops.DataQualityIssue") == 0


def test_records_lists_and_arrow_batches_mix(site):
    table = "pa.Table.from_pylist"
    declare(
        site,
        f"yield from [trip(0, note=[1]), trips([1, 2]), [], {table}(trips([3])), "
        f"{table}(trips([4], note={{'a': 1}})).to_batches()[0]]",
    )

    with Ticker(site, "mine_rows") as sensor:
        assert sensor.tick() == ["extract_mine"]
        assert sensor.tick() == ["2024-01"]

    assert site.hashes() == sorted(map(row_hash, trips(5)))


def test_record_can_delete_its_key(site):
    declare(site, "yield [trip(n, id=n) for n in range(3)]", primary_key=["id"])
    site.extract("mine")
    declare(site, "yield {'id': 1, '__deleted': True}", primary_key=["id"])

    site.extract("mine")

    assert site.hashes() == sorted(map(row_hash, trips([0, 2])))


@pytest.mark.parametrize(
    "moment", ["stages.intake.landing_folders:LandingFolders.keep_in_bronze", "InsertLanding"]
)
@pytest.mark.fault
def test_cursor_moves_only_with_its_rows(site, moment):
    body = "yield trips(range(cursor.get('n', 0), given['to'])); cursor['n'] = given['to']"
    declare(site, body, arguments={"to": 3})
    assert run("load", "--source", "mine", die_at=moment) < 0
    declare(site, body, arguments={"to": 5})

    site.extract("mine")

    assert site.count() == site.count("landing.YellowTripRaw") == 5


@pytest.mark.parametrize(
    ("body", "fields", "words"),
    [
        ("yield trip(); raise OSError(given['token'])", {}, "failed with OSError: ***"),
        ("yield 5", {}, "failed with TypeError"),
        ("yield trip(); cursor['at'] = given['token']", {}, "secret in its cursor"),
        ("yield trip(); cursor['at'] = {1}", {}, "not JSON"),
        ("yield trip()", {"primary_key": ["id"]}, "without id"),
        ("yield trip(__deleted=True)", {}, "needs an incremental `primary_key`"),
        ("yield trip()", {"function": "mine.py:other"}, "does not exist"),
        ("yield trip()", {"function": "no_such_module:rows"}, "No module named"),
    ],
)
def test_failure_is_named_and_keeps_nothing(site, monkeypatch, body, fields, words):
    monkeypatch.setenv("TOKEN", TOKEN)
    declare(site, body, arguments_env={"token": "TOKEN"}, **fields)

    (receipt,) = site.extract("mine")

    assert words in str(receipt.refusal)
    assert TOKEN not in str(site.imports())
    assert site.count() == 0
