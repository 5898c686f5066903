"""Every query in the README, the docs and the commands' help runs on both warehouses."""

import re
from pathlib import Path

from click.testing import CliRunner

from taxi_assets.cli.main import taxi
from taxi_assets_tests.trips import trip, trips

PROJECT = Path(__file__).parents[2]
QUERIES = (
    r'taxi sql(?: --?[\w-]+(?:[ =]\w+)?)*\s+"([^"]+)"',
    r"(?ms)^ *```t?sql\n(.*?)^ *```",
    r'(?s)\.(?:sql|execute|query)\(\s*"+((?:SELECT|WITH|FROM)\b[^"]+)"',  # in Python examples
)


def help_texts(command, *words):
    yield " ".join(["taxi", *words, "--help"]), CliRunner().invoke(taxi, [*words, "--help"]).stdout
    for name, inner in getattr(command, "commands", {}).items():
        yield from help_texts(inner, *words, name)


def documented_queries():
    pages = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
    texts = [(page.name, page.read_text(encoding="utf-8")) for page in pages]
    for place, text in (*texts, *help_texts(taxi)):
        for pattern in QUERIES:
            for found in re.findall(pattern, text):
                for query in re.split(r"(?m);[ \t]*$", found):
                    if re.sub(r"--.*", "", query).strip(" \n…."):
                        yield place, query


def test_every_documented_query_runs(any_site):
    any_site.publish("2024-01", [*trips(200), trip(200, trip_distance=-1.0)])
    any_site.taxi("load", "2024-01")
    queries = list(documented_queries())

    results = [(*found, CliRunner().invoke(taxi, ["sql", found[1]])) for found in queries]

    assert {"README.md", "taxi sql --help"} <= {place for place, _ in queries}
    assert [(place, query, r.output) for place, query, r in results if r.exit_code] == []
