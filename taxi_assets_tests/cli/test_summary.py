"""A command's summary and exit status are about its own files, and say what was decided."""

import json
from dataclasses import replace

import pytest

from taxi_assets.ledger.records import Stage
from taxi_assets.runs.loading import Loading
from taxi_assets_tests.cli.test_options import BAD, MIDDLE, take_in
from taxi_assets_tests.trips import as_csv, trips


def loaded(site, *arguments, status=0):
    return json.loads(site.taxi("load", *arguments, "--json", status=status).stdout)


def results(summary):
    return [(file["file"], file["result"]) for file in summary["files"]]


@pytest.mark.parametrize("first", ["bad.csv", "good.csv"])
def test_two_loads_into_one_month_each_answer_for_their_own_file(site, monkeypatch, first):
    """The second runs from start to end between the first one's intake and its month's run."""
    paths = {"bad.csv": site.file("bad.csv", BAD), "good.csv": site.file("good.csv", MIDDLE)}
    (second,) = paths.keys() - {first}
    left_waiting, said = Loading._left_waiting, {}

    def overtaken(*arguments):
        monkeypatch.setattr(Loading, "_left_waiting", left_waiting)
        said[second] = loaded(site, paths[second], status=second == "bad.csv")
        return left_waiting(*arguments)

    monkeypatch.setattr(Loading, "_left_waiting", overtaken)
    said[first] = loaded(site, paths[first], status=first == "bad.csv")

    assert results(said["bad.csv"]) == [("bad.csv", "blocked")]
    assert results(said["good.csv"]) == [("good.csv", "loaded")]
    assert [len(said[name]["errors"]) for name in paths] == [1, 0]
    assert said["good.csv"]["rejections"] == []
    assert first in " ".join(said[second]["warnings"])
    assert site.count() == 10


@pytest.mark.parametrize("call", ["load 2024-01", "unload 1", "reprocess 1"])
def test_anothers_bad_file_neither_fails_a_command_nor_holds_it_up(site, call):
    site.publish("2024-01", MIDDLE)
    site.taxi("load", "2024-01")
    take_in(site, site.file("bad.csv", BAD))

    said = site.taxi(*call.split())

    assert "warning: From another load: bad.csv" in said.stderr
    assert "bad.csv" not in said.stdout
    in_mart = site.one("SELECT coalesce(sum(trips), 0) FROM mart.YellowTripDailyZone")
    assert site.count() == in_mart == (0 if call == "unload 1" else 10)


def test_load_with_no_target_answers_for_what_it_finishes(site):
    take_in(site, site.file("bad.csv", BAD))

    assert results(loaded(site, status=1)) == [("bad.csv", "blocked")]


def test_summary_names_the_fleet_and_is_short_about_many_decisions(site):
    rows = [row for month in range(1, 5) for row in trips(30, f"2024-0{month}")]
    site.load(path := site.file("a.csv", as_csv(rows).replace("tpep", "lpep")))
    with site.ledger() as ledger:
        for batch in ledger.batches():
            by_stage = {
                Stage.LANDING: ["day first", f"month {batch.month}"],
                Stage.CORE: ["a window"] * (batch.batch_id == 2),
            }
            for stage, decisions in by_stage.items():
                output = ledger.output(batch, stage)
                facts = output.facts | {"decisions": decisions}
                ledger.set_output(batch, stage, replace(output, facts=facts))

    lines = [" ".join(line.split()) for line in site.taxi("load", path).stdout.splitlines()]
    junk, _, february, *_ = loaded(site, path, site.file("junk.csv", "nonsense"), status=1)["files"]

    assert [line.split()[-1] for line in lines[2:6]] == ["green"] * 4
    assert lines[9:] == [
        "a.csv day first",
        "batch 1 month 2024-01",
        "3 more likewise; --json has each",
        "batch 2 a window",
    ]
    assert (junk["fleet"], february["fleet"]) == (None, "green")
    assert february["decisions"] == ["day first", "month 2024-02", "a window"]
