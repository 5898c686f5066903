"""examples/team: a dg project with a dbt model, and its history in a real PostgreSQL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from taxi_assets_tests.loopback import serving
from taxi_assets_tests.sources.postgres import postgres

PROJECT = Path(__file__).parents[2]
DBT = PROJECT / ".venv" / "dbt"  # apart, since it needs older versions of some libraries


@pytest.mark.server
@pytest.mark.skipif(not DBT.is_dir(), reason="`make test-all` installs dbt")
def test_reports_are_refreshed_exactly_when_their_months_trips_change(site):
    shutil.copytree(PROJECT / "examples" / "team", site.root, dirs_exist_ok=True)
    # dbt asks its makers for a newer version. This proxy answers in their place.
    with postgres() as url, serving(lambda request: request.send_error(403)) as proxy:
        environment = os.environ | {
            "DAGSTER_HOME": str(site.root),
            "DAGSTER_POSTGRES_URL": url.replace("+psycopg", "+psycopg2"),
            "PYTHONPATH": os.pathsep.join(map(str, [DBT, site.root / "src", PROJECT])),
            "PATH": os.pathsep.join([str(DBT / "bin"), os.environ["PATH"]]),
            "HTTPS_PROXY": proxy,
        }
        story = [sys.executable, "-m", "taxi_assets_tests.defs.team_story"]
        done = subprocess.run(story, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]

    assert json.loads((site.root / "story.json").read_text()) == {
        "the model reads": ["nyc/mart/all_trips"],
        "at first": [[], [], {}],
        "a month is loaded": [["2019-01"], ["2019-01"], {"2019-01": 201}],
        "it is loaded again, rebuilt and previewed": [[], [], {"2019-01": 201}],
        "the next takes its stray": [["2019-01", "2019-02"]] * 2 + [{"2019-01": 200, "2019-02": 5}],
        "green is loaded": [["2019-02"], [], {"2019-01": 200, "2019-02": 8}],
        "green is unloaded, and yellow": [["2019-01", "2019-02"]] * 2 + [{"2019-01": 201}],
    }
    assert not list(site.root.rglob("runs.db"))
