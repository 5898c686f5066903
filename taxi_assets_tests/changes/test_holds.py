"""A change that is too large is held, until someone goes ahead with that one change."""

import pytest

from taxi_assets.ledger.store import user
from taxi_assets.stages.core.unload import request_unload
from taxi_assets_tests.changes.versions import (
    MONTH,
    OFFICIAL,
    counts,
    dearer,
    hashes,
    held,
    history,
    of_day,
    offer,
    reject_fares_under,
    run_month,
    take_in,
)
from taxi_assets_tests.sources.origin import with_ids
from taxi_assets_tests.ticking import Ticker
from taxi_assets_tests.trips import trip, trips

FIRST = trips(240)
KEYED = {"primary_key": ["id"]}


def deletions(numbers):
    return [{"id": number, "__deleted": True} for number in numbers]


def assert_went_ahead(site, rows, words):
    last = history(site)[-1]
    assert (site.hashes(), held(site)) == (hashes(rows), {})
    assert words in last.over_limit
    assert last.created_by == user()


def test_ten_times_the_fares_are_held_until_released(any_site):
    site = any_site
    site.load(OFFICIAL, FIRST)
    site.load(OFFICIAL, dearer(FIRST))

    assert "revenue by +900.0%" in held(site)[OFFICIAL]
    assert "Changed: 240 (fare_amount in 240, total_amount in 240)" in held(site)[OFFICIAL]
    assert (site.hashes(), len(history(site))) == (hashes(FIRST), 1)

    site.taxi("quarantine", "release", site.batches()[-1].batch_id)

    assert_went_ahead(site, dearer(FIRST), "+900.0%")
    assert site.sql("SELECT cause, trips_changed FROM ops.CoreChange ORDER BY version") == [
        ("loaded", 0),
        ("restated", 240),
    ]


def test_limits_and_the_floor_are_exact(site):
    def is_held(rows):
        site.load(OFFICIAL, rows)
        return bool(held(site))

    site.load(OFFICIAL, FIRST)
    assert is_held(FIRST[:215] + trips(range(500, 600)))  # added trips make up for none
    assert "removes 25 of the month's 240 trips (10.4%" in held(site)[OFFICIAL]
    assert not is_held(FIRST[:216])
    assert is_held(dearer(FIRST[:20]) + FIRST[20:216])
    assert not is_held(dearer(FIRST[:19]) + FIRST[19:216] + dearer(trips(range(500, 900))))
    assert [one.over_limit for one in history(site)] == [None] * 3


def test_contract_sets_the_limits(site):
    limits = {"max_removed_share": 0.5, "max_revenue_share": 0.01, "min_trips": 2}
    site.edit_contract({"change_limits": limits})
    site.load(OFFICIAL, FIRST)
    site.load(OFFICIAL, FIRST[:120])
    assert (site.count(), held(site)) == (120, {})

    site.load(OFFICIAL, dearer(FIRST[:2]) + FIRST[2:120])

    assert "(the limit is 1%)" in held(site)[OFFICIAL]


def test_small_month_can_lose_all_but_one_trip_and_an_unload_any_number(site):
    site.load(OFFICIAL, FIRST[:20])
    site.load(OFFICIAL, FIRST[:1])
    site.unload(site.load("more.csv", FIRST[1:]).batch_id)

    assert [(one.cause, *counts(one), one.over_limit) for one in history(site)[1:]] == [
        ("restated", 0, 19, 0, None),
        ("added", 239, 0, 0, None),
        ("unloaded", 0, 239, 0, None),
    ]


def test_cut_short_daily_file_is_held_and_the_others_of_its_swap_load(site):
    days = {1: of_day(1, 60), 3: of_day(3, 400), 5: of_day(5, 60)}
    for day, rows in days.items():
        take_in(site, f"day_{day}.csv", rows)
    run_month(site)
    days[5][0] |= {"tip_amount": 9.0}
    days[7] = of_day(7, 30)
    take_in(site, "day_1.csv", days[1][:35])
    for day in (5, 7):
        take_in(site, f"day_{day}.csv", days[day])

    run_month(site)

    assert [*held(site)] == ["day_1.csv"]
    assert site.hashes() == hashes(row for rows in days.values() for row in rows)
    assert counts(history(site)[-1]) == (30, 0, 1)
    assert "Trips added: 0. Removed: 25. Changed: 0." in held(site)["day_1.csv"]


def test_cut_short_file_cannot_hide_behind_another_that_is_replaced_with_it(site):
    small, large = of_day(1, 60), of_day(3, 400)
    for rows in ((small, large), (small[:35], large[:-1])):
        for name, some in zip(("small.csv", "large.csv"), rows, strict=True):
            take_in(site, name, some)
        run_month(site)

    assert [*held(site)] == ["small.csv"]
    assert "removes 25 of the replaced files' 60 trips" in held(site)["small.csv"]
    assert site.hashes() == hashes(small + large[:-1])


def test_harmless_rule_edit_is_not_held_with_a_cut_short_file(site):
    site.load("one.csv", one := of_day(1, 60))
    site.load("other.csv", of_day(3, 60))
    reject_fares_under(site, 6)

    site.load("one.csv", one[:35])

    assert "taxi quarantine release" in held(site)["one.csv"]
    assert ([*held(site)], history(site)[-1].cause) == (["one.csv"], "contract")


@pytest.mark.parametrize("asked", ["force", "unload"])
def test_what_was_asked_for_takes_no_other_file_through(site, asked):
    one, other, new = of_day(1, 60), of_day(3, 60), of_day(5, 9)
    batch_id = site.load("one.csv", one).batch_id
    site.load("other.csv", other)
    take_in(site, "other.csv", other[:35])
    take_in(site, "new.csv", new)
    if asked == "force":
        take_in(site, "one.csv", one[:35], force=True)
    else:
        with site.step() as step:
            request_unload(step.warehouse.ledger, step.warehouse.ledger.batch(batch_id))

    run_month(site)

    assert [*held(site)] == ["other.csv"]
    assert site.hashes() == hashes(one[: 35 * (asked == "force")] + other + new)


@pytest.mark.parametrize("route", ["file", "month", "launchpad"])
def test_force_goes_ahead_with_a_shrunken_official_file(site, route):
    site.load(OFFICIAL, FIRST)
    file = site.publish(MONTH, FIRST[:100])
    if route == "month":
        assert "removes 140" in site.taxi("load", MONTH, status=1).stderr
    else:
        site.load(file)
    assert "removes 140 of the month's 240 trips" in held(site)[OFFICIAL]

    if route == "launchpad":
        assert site.materialize(MONTH, force=True, fetch=False).success
    else:
        said = site.taxi("load", file if route == "file" else MONTH, "--force").stdout
        assert "went ahead as asked" in said

    assert_went_ahead(site, FIRST[:100], "removes 140")


def test_rule_edit_is_held_whole_whatever_was_forced_before(site):
    site.load(OFFICIAL, trips(400))
    site.load(OFFICIAL, FIRST, force=True)
    site.load("dear.csv", dear := trips(range(1030, 1035)))
    reject_fares_under(site, 13)

    with Ticker(site, "out_of_date_months") as sensor:
        assert sensor.tick() == [MONTH]
    with Ticker(site, "out_of_date_months") as sensor:  # with no memory of that try
        assert sensor.tick() == []

    assert f"Held: yellow {MONTH}" in sensor.why_not
    assert "R005" in held(site)[OFFICIAL]
    assert (site.hashes(), len(history(site))) == (hashes(FIRST + dear), 3)

    site.taxi("reprocess", "--stale", "--force")
    assert_went_ahead(site, [row for row in FIRST + dear if row["fare_amount"] > 13], "removes 48")

    reject_fares_under(site, 20)
    run_month(site)
    assert "removes 42" in held(site)[OFFICIAL]
    reject_fares_under(site, 13)
    assert (held(site), site.count()) == ({}, 197)


def test_purge_is_held_and_later_changes_still_follow_their_trips(site):
    rows = trips(60)
    offer(site, with_ids(rows), **KEYED)
    site.extract("mine")
    offer(site, [*deletions(range(30)), trip(40, id=40, tip_amount=7.0)], **KEYED)
    site.extract("mine")
    assert "removes 30 of the month's 60 trips" in held(site)["mine_2.parquet"]

    rows[40] = trip(40, total_amount=70.0)
    offer(site, [rows[40] | {"id": 40}], **KEYED)
    site.extract("mine")
    assert (site.hashes(), [*held(site)]) == (hashes(rows), ["mine_2.parquet"])
    assert counts(history(site)[-1]) == (0, 0, 1)

    site.taxi("load", "--source", "mine", "--force")

    assert_went_ahead(site, rows[30:], "removes 30")


def test_sources_sensor_waits_for_an_answer_and_goes_on_once_the_purge_is_given_up(site):
    for rows in (with_ids(trips(30)), deletions(range(20))):
        offer(site, rows, **KEYED)
        site.extract("mine")

    with Ticker(site, "mine_rows") as sensor:
        assert sensor.tick(run=False) == []
        site.taxi("unload", 2)
        assert sensor.tick(run=False) == ["extract_mine"]

    assert (site.count(), held(site)) == (30, {})


def test_shrunken_full_extract_is_held_until_a_later_one_loads(site):
    def extract(rows):
        offer(site, rows, load_type="full")
        site.extract("mine")

    february = trips(40, "2024-02")
    extract(trips(60) + february)
    extract(trips(60) + trips(5, "2024-03"))
    assert "2024-02 removes 40 of the month's 40 trips" in held(site)["mine_2.parquet"]
    assert site.count() == 100

    extract(trips(61) + february)
    assert (held(site), site.count()) == ({}, 101)

    extract(trips(30) + february)
    site.taxi("load", "--source", "mine", "--force")
    assert_went_ahead(site, trips(30) + february, "removes 31")
