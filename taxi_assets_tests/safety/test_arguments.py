"""No argument is dropped or changed on its way to a command."""

import os
import sys
from types import SimpleNamespace

import click
import pytest

from taxi_assets.cli.main import taxi
from taxi_assets_tests.trips import trips


def single_valued_options(command, *words):
    for option in command.params:
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            yield pytest.param(words, option.opts, id=" ".join([*words, option.opts[0]]))
    for name, inner in getattr(command, "commands", {}).items():
        yield from single_valued_options(inner, *words, name)


@pytest.mark.parametrize(("words", "spellings"), list(single_valued_options(taxi)))
def test_single_valued_option_given_twice_is_a_usage_error(site, words, spellings):
    result = site.taxi(*words, f"{spellings[0]}=1", spellings[-1], "2", status=2)

    assert f"{max(spellings, key=len)} takes one value, but is given 2 times" in result.stderr
    assert not site.data.exists()


def test_options_that_take_several_values_and_flags_may_be_repeated(site):
    site.taxi("load", site.file("a.csv", trips(3)), site.file("b.csv", trips(3, "2024-02")))

    result = site.taxi("reprocess", "--file", "a.csv", "--file", "b.csv", "--dry-run", "--dry-run")

    assert "a.csv" in result.stdout
    assert "b.csv" in result.stdout


def test_wildcards_reach_a_command_unexpanded_on_windows(site, monkeypatch, capsys):
    site.taxi("load", site.file("a.csv", trips(3)))
    (site.root / "unrelated.csv").touch()
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["taxi", "reprocess", "--dry-run", "--file", "*.csv"])

    taxi(prog_name="taxi", standalone_mode=False)

    assert "a.csv" in capsys.readouterr().out


def test_load_expands_a_pattern_that_the_shell_left(site):
    site.file("a.csv", trips(3))
    site.file("b.csv", trips(4, "2024-02"))
    site.file("c.parquet", trips(5, "2024-03"))

    site.taxi("load", "files/*.csv")

    assert site.count() == 7


def test_file_named_like_a_pattern_is_loaded_itself(site):
    site.file("a[1].csv", trips(3))
    site.file("a1.csv", trips(4, "2024-02"))

    site.taxi("load", "files/a[1].csv")

    assert site.count() == 3


def test_pattern_that_matches_nothing_fails_and_leaves_the_inbox_alone(site):
    site.inbox.mkdir(parents=True)
    waiting = site.file("a.csv", trips(3)).rename(site.inbox / "a.csv")

    assert "*.parquet" in site.taxi("load", "*.parquet", status=1).output
    assert waiting.exists()
