"""Dagster's own commands on this project, and the instance that `taxi` shares with them."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import dagster as dg
import pytest

from taxi_assets.runs.dagster_home import dagster_home
from taxi_assets_tests.trips import trips

PROJECT = Path(__file__).parents[2]


@pytest.fixture
def run(site):
    """Runs a tool in a folder with the project's configuration, and returns what it printed."""
    for name in ("pyproject.toml", "dagster.yaml", "workspace.yaml"):
        shutil.copy(PROJECT / name, site.root)
    for name in ("taxi_assets", "contracts", "sql"):
        shutil.copytree(PROJECT / name, site.root / name)

    def run(tool, *arguments):
        command = [shutil.which(tool, path=sysconfig.get_path("scripts")), *arguments]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def months_run(home):
    with dg.DagsterInstance.from_config(str(home)) as instance:
        return [run.tags["dagster/partition"] for run in instance.get_runs(ascending=True)]


def test_dg_checks_and_lists_the_definitions(run):
    assert "All definitions loaded successfully" in run("dg", "check", "defs")
    listed = run("dg", "list", "defs", "--json")

    assert all(name in listed for name in ("core/trip", "load_yellow", "tlc_months"))


def test_dagster_materializes_a_selection_into_the_history_of_taxi(site, run):
    site.publish("2024-01", trips(5))

    selection = ("--select", "*core/trip", "--partition", "2024-01")
    run("dagster", "asset", "materialize", "-m", "taxi_assets.definitions", *selection)

    assert site.count() == 5
    assert months_run(dagster_home(site.settings)) == ["2024-01"]


def test_the_ui_is_given_the_names_of_secrets_and_not_their_values(site, cdn, run, monkeypatch):
    site.publish("2024-01", trips(5))
    site.set(API_BASE_URL=cdn.url.replace("//", "//me:hunter2@"))
    monkeypatch.setenv("DAGSTER_HOME", str(dagster_home(site.settings)))
    with dg.DagsterInstance.get() as instance:
        assert site.materialize("2024-01", instance=instance).success
    site.set(CONNECTION_STRING="Server=127.0.0.1,1;User Id=me;Password=hunter2")
    query = """{ repositoriesOrError { ... on RepositoryConnection { nodes {
        allTopLevelResourceDetails { configuredValues { key value }
            configFields { defaultValueAsJson } } } } }
        runConfigSchemaOrError(selector: {repositoryLocationName: "taxi_assets",
            repositoryName: "__repository__", pipelineName: "load_yellow"}) {
            ... on RunConfigSchema { rootDefaultYaml } } }"""

    shown = run("dagster-graphql", "-w", "workspace.yaml", "--text", query)

    assert "env: TAXIPIPELINE_CONNECTION_STRING" in shown
    assert "env: TAXIPIPELINE_API_BASE_URL" in shown
    assert "hunter2" not in shown
    stored = [path for path in (site.data / "dagster").rglob("*") if path.is_file()]
    assert [path for path in stored if b"hunter2" in path.read_bytes()] == []


def test_taxi_honours_dagster_home(site, monkeypatch):
    home = site.root / "theirs"
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    site.publish("2024-01", trips(5))
    assert "which is not a folder" in site.taxi("load", "2024-01", status=1).stderr
    home.mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")

    site.taxi("load", "2024-01")

    assert months_run(home) == ["2024-01"]
    assert (home / "dagster.yaml").read_text() == "telemetry: {enabled: false}"
    assert not (site.data / "dagster").exists()


def test_dagster_yaml_is_ordinary_configuration_and_edits_are_kept(site):
    site.set(DATA_DIR=site.root / "odd: #name é", MEMORY_LIMIT_MB=10**9)  # room for one load
    home = dagster_home(site.settings)
    with dg.DagsterInstance.from_config(str(home)) as instance:
        assert type(instance) is dg.DagsterInstance
        assert instance.get_runs() == []
        queue = instance.get_concurrency_config().run_queue_config
    assert (queue.max_concurrent_runs, queue.tag_concurrency_limits[0]["limit"]) == (2, 1)
    assert (home / "history" / "runs.db").exists()

    edited = (home / "dagster.yaml").read_text("utf-8").partition("\n")[2].replace(": 300", ": 9")
    (home / "dagster.yaml").write_text(edited, "utf-8")
    assert (dagster_home(site.settings) / "dagster.yaml").read_text("utf-8") == edited
