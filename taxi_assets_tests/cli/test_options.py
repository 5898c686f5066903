"""An option takes effect or is refused, whatever has been loaded before."""

import random
import re
from datetime import datetime, timedelta

import pytest

import taxi_assets
from taxi_assets.errors import TaxiError
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.month_requests import receive_paths
from taxi_assets.stages.intake.reprocess import reprocess
from taxi_assets.storage.files import path_as_text
from taxi_assets_tests.site import failure, finish
from taxi_assets_tests.sources.test_entities import use_example, vehicles
from taxi_assets_tests.sources.test_python import declare
from taxi_assets_tests.trips import DROPOFF, PICKUP, as_csv, trip, trips

OFFICIAL = "yellow_tripdata_2024-01.parquet"
MIDDLE = trips(range(10, 20))  # far from the month's ends
BAD = trips(3, fare_amount=-1.0)
BEHIND_UTC = timedelta(hours=5)


def at(number, time):
    pickup = datetime.fromisoformat(time)
    return trip(number) | {PICKUP: pickup, DROPOFF: pickup + timedelta(minutes=9 + number)}


# As written these are in January and February, and as UTC in December and January.
AT_THE_ENDS = [at(n, f"2024-0{1 + n % 2}-01 02:{n}0:11") for n in range(6)]


def pickups(site):
    return sorted(time for (time,) in site.sql("SELECT pickup_datetime FROM core.Trip"))


def written(rows, earlier=timedelta(0)):
    return sorted(row[PICKUP] - earlier for row in rows)


def current(site):
    return [batch.batch_id for batch in site.batches(is_current=True)]


def follow(site, said):
    """Run the commands that a message names."""
    commands = re.findall(r"`taxi ([^`]+)`", said)
    assert commands
    for command in commands:
        site.taxi(*command.split())


def take_in(site, path, fleet=None, **options):
    """Leaves its batches waiting."""
    with site.step() as step:
        return receive_paths(step.intake, [path_as_text(path)], Options(**options), fleet)[0]


@pytest.mark.parametrize("before", ["loaded", "waiting", "from the TLC"])
def test_another_clock_rebuilds_a_file_of_one_month_once(site, before):
    if before == "from the TLC":
        site.publish(target := "2024-01", MIDDLE)
        site.taxi("load", target)
        assert "download" in site.taxi("load", target, "--times", "utc", "--dry-run").stdout
    else:
        target = site.file("a.csv", MIDDLE)
        site.load(target) if before == "loaded" else take_in(site, target)

    site.taxi("load", target, "--times", "utc")

    for again in (["--times", "utc"], []):
        assert "already loaded" in site.taxi("load", target, *again).stdout
    assert (pickups(site), current(site)) == (written(MIDDLE, BEHIND_UTC), [2])


@pytest.mark.parametrize("command", ["load", "reprocess"])
def test_clock_that_moves_rows_to_other_months_needs_an_unload_first(site, command):
    site.load(path := site.file("a.csv", AT_THE_ENDS))

    target = path if command == "load" else 1
    said = site.taxi(command, target, "--times", "utc", status=1).stderr
    assert pickups(site) == written(AT_THE_ENDS)

    follow(site, said)
    if command == "load":
        site.taxi("load", path, "--times", "utc")
    assert pickups(site) == written(AT_THE_ENDS, BEHIND_UTC)
    assert [batch.month for batch in site.batches(is_current=True)] == ["2023-12", "2024-01"]


def test_month_that_is_loaded_again_keeps_its_files_clock(site):
    site.load(path := site.file("a.csv", AT_THE_ENDS), times="utc")
    site.unload(1)

    assert "taxi unload 2" in site.load(path, times="local").problem
    site.load(path)

    assert pickups(site) == written(AT_THE_ENDS, BEHIND_UTC)


def test_another_fleet_is_refused_until_the_file_is_unloaded(site):
    text = as_csv(MIDDLE).replace("tpep_", "")
    site.load("green.csv", text)

    said = site.taxi("load", site.file("green.csv", text), "--fleet", "yellow", status=1).stderr
    assert "loaded as green trips" in site.load("yellow_tripdata_2024-01.csv", text).problem
    assert (site.count(), site.count("mart.AllTrips")) == (0, 10)

    follow(site, said)
    site.taxi("load", site.file("green.csv", text), "--fleet", "yellow")
    assert "loaded as yellow trips" in site.taxi("reprocess", 1, status=1).stderr
    assert (site.count(), site.count("mart.AllTrips")) == (10, 10)


def test_column_does_not_overrule_the_fleet_that_was_given(site):
    path = site.file("a.csv", [row | {"cab_type": "green"} for row in MIDDLE])

    assert "a column says that its rows are green" in take_in(site, path, "yellow").problem
    assert not take_in(site, path, "green").refusal


@pytest.mark.parametrize("seed", range(3))
def test_same_bytes_have_one_fleet_and_one_clock_whatever_is_asked(site, seed):
    chance, rows = random.Random(seed), AT_THE_ENDS if seed else MIDDLE
    path, story = site.file("green.csv", as_csv(rows).replace("tpep_", "")), []
    for _ in range(12):
        fleet, times = (
            chance.choice([None, "green", "yellow"]),
            chance.choice([None, "utc", "local"]),
        )
        options = Options(times=times, add=chance.random() < 0.2)
        loaded, read = site.batches(is_current=True), [b for b in site.batches() if b.rows]
        story.append(move := chance.choice(["load"] * 2 + ["reprocess"] * bool(read)))
        if loaded and chance.random() < 0.3:
            site.unload(chance.choice(loaded).batch_id)
        with site.step() as step:
            if move == "load":
                (receipt,) = receive_paths(step.intake, [path_as_text(path)], options, fleet)
            else:
                (receipt,) = reprocess(step.intake, [chance.choice(read)], "", options, fleet=fleet)
            finish(step, step.warehouse.ledger.waiting())

        readings = {
            (b.fleet, b.options.get("times", "local")) for b in site.batches(is_current=True)
        }
        assert len(readings) <= 1, story
        if not receipt.refusal:
            ((its_fleet, its_clock),) = readings
            assert (fleet or its_fleet, times or its_clock) == (its_fleet, its_clock), story
            in_core = [t for (t,) in site.sql("SELECT pickup_datetime FROM mart.AllTrips")]
            assert len(set(in_core)) == len(in_core), story
            assert set(in_core) <= set(written(rows, BEHIND_UTC * (its_clock == "utc"))), story


def test_replace_applies_to_a_file_that_is_loaded_and_can_be_repeated(site):
    site.load("a.csv", trips(5))
    site.load(path := site.file("b.csv", MIDDLE))

    assert "not a current batch" in site.load(path, replace=9).problem
    for _ in range(2):
        assert not site.load(path, replace=1).refusal
        assert (current(site), pickups(site)) == ([4], written(MIDDLE))


def test_add_after_a_replacement_names_the_command_that_keeps_both(site):
    site.load(OFFICIAL, trips(10))
    site.load(OFFICIAL, trips(range(20, 30)))

    follow(site, site.load(OFFICIAL, trips(range(20, 30)), add=True).problem)

    assert site.count() == 20


def test_options_reach_a_batch_that_waits(site):
    site.load(OFFICIAL, trips(range(20, 30)))
    take_in(site, path := site.file(OFFICIAL, BAD), replace=1)

    site.taxi("load", path, "--force", "--add")

    assert (current(site), site.count()) == ([1, 3], 10)


def test_options_with_no_file_are_refused(site):
    take_in(site, site.file("a.csv", MIDDLE))

    said = site.taxi("load", "--times", "utc", status=1).stderr
    assert "no new file" in failure(site.materialize("2024-01", fetch=False, times="utc"))

    follow(site, said)
    assert pickups(site) == written(MIDDLE, BEHIND_UTC)


def test_force_with_an_empty_inbox_names_the_batch_that_is_blocked(site):
    site.load("a.csv", BAD)

    follow(site, site.taxi("load", "--force", status=1).stderr)

    assert current(site) == [2]


def test_source_with_nothing_new_refuses_an_option_that_its_batches_lack(site):
    declare(site, "return [] if cursor else [cursor.update(at=1) or trips(range(10, 20))]")
    site.extract("mine")

    follow(site, site.taxi("load", "--source", "mine", "--times", "utc", status=1).stderr)

    assert "nothing new" in site.taxi("load", "--source", "mine", "--times", "utc").stdout
    assert pickups(site) == written(MIDDLE, BEHIND_UTC)


def test_tlc_month_refuses_a_trial_and_an_option_that_it_cannot_fetch_for(site):
    path = site.publish("2024-01", MIDDLE)
    site.taxi("load", "2024-01")

    assert "loaded in full" in site.taxi("load", "2024-01", "--max-rows", 3, status=1).stderr
    assert "already loaded" in site.taxi("load", "2024-01", "--force").stdout
    path.unlink()
    site.taxi("load", "2024-01", "--times", "utc", status=1)
    assert current(site) == [1]


def test_entity_takes_no_option(site):
    use_example(site, "vehicles")
    path = site.file("vehicles_1.csv", vehicles(2))

    assert "Leave out --times utc" in site.load(path, times="utc").problem
    assert (
        "Leave out --add"
        in site.taxi("load", "--source", "vehicles", path, "--add", status=1).stderr
    )
    kept = site.load(path).batch_id
    assert "Leave out --force" in site.taxi("reprocess", kept, "--force", status=1).stderr


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ({"add": True, "replace": 1}, "not both"),
        ({"unload": [1], "force": True}, "`unload` cannot go with `force`"),
        ({"reprocess": True, "paths": ["a.csv"]}, "`paths` cannot go with `reprocess`"),
        ({"reprocess": True, "max_rows": 2}, "Leave out `max_rows`"),
    ],
)
def test_launchpad_refuses_fields_that_do_not_go_together(site, config, why):
    site.load("a.csv", MIDDLE)

    assert why in failure(site.materialize("2024-01", **config))
    assert current(site) == [1]


def test_python_takes_the_commands_options(site):
    site.load("a.csv", trips(5))
    path = site.file("b.csv", MIDDLE)

    for wrong in ({"times": "UTC"}, {"add": True, "replace": 1}, {"max_rows": 0}):
        with pytest.raises(TaxiError):
            taxi_assets.load(path, **wrong)
    taxi_assets.load(path, times="utc", replace=1)

    assert pickups(site) == written(MIDDLE, BEHIND_UTC)


@pytest.mark.parametrize(
    ("answer", "in_core"),
    [
        ("unload 4", 80),
        ("quarantine release 3 --add", 160),
        ("quarantine release 4 --replace 1", 80),
    ],
)
def test_answer_covers_every_month_of_a_held_file(site, answer, in_core):
    site.load("a.csv", rows := trips(40) + trips(40, "2024-02"))
    in_km = [row | {"trip_distance": round(row["trip_distance"] * 1.609, 2)} for row in rows]
    said = site.taxi("load", site.file("b.csv", in_km), status=1)
    assert (said.stdout.count("quarantined"), said.stderr.count("error:")) == (2, 1)

    site.taxi(*answer.split())

    assert site.count() == in_core
    assert current(site) == [1, 2] * ("replace" not in answer) + [5, 6] * ("release" in answer)
    site.taxi("status", "--check")


def test_release_keeps_the_options_that_the_file_came_with(site):
    site.load("a.csv", trips(5))
    site.load("b_2024-05.csv", MIDDLE, replace=1, times="utc")

    site.reprocess(2, release=True)

    assert pickups(site) == written(MIDDLE, BEHIND_UTC)
