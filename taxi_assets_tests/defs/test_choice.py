"""Choosing the fleets and a key prefix, and all that must follow that choice."""

import dagster as dg
import pytest
import yaml

import taxi_assets
from taxi_assets import TaxiError, TaxiWarehouse, build_defs
from taxi_assets.runs.history import open_instance
from taxi_assets_tests.trips import DROPOFF, PICKUP, trips, write

GREEN = [
    {
        {PICKUP: "lpep_pickup_datetime", DROPOFF: "lpep_dropoff_datetime"}.get(n, n): v
        for n, v in row.items()
    }
    for row in trips(3)
]
COMPONENT = "type: taxi_assets.TaxiComponent\nattributes: {fleets: [green], key_prefix: nyc/taxi}\n"


def materialized(site):
    with open_instance(site.settings) as instance:
        return {key.to_user_string() for key in instance.get_asset_keys()}


def test_only_the_chosen_fleets_have_assets_checks_jobs_and_sensors(site):
    defs = build_defs(fleets=["green"], key_prefix=["nyc", "taxi"])

    dg.Definitions.validate_loadable(defs)
    graph = defs.resolve_asset_graph()
    keys = {*graph.get_all_asset_keys(), *(check.asset_key for check in graph.asset_check_keys)}
    assert {tuple(key.path[:2]) for key in keys} == {("nyc", "taxi")}
    assert (len(keys), len(graph.asset_check_keys)) == (11, 26)
    assert [job.name for job in defs.jobs if job.name.endswith(("green", "yellow"))] == [
        "load_green",
        "check_green",
    ]
    assert [schedule.name for schedule in defs.schedules] == ["daily_cleaning", "monthly_green"]


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ({"fleets": ["gren"]}, "names gren. Choose from: yellow"),
        ({"fleets": []}, "`fleets` is empty"),
        ({"key_prefix": "a b"}, "`key_prefix` must be letters"),
    ],
)
def test_wrong_choice_is_named(site, choice, said):
    with pytest.raises(TaxiError, match=said):
        build_defs(**choice)


def test_command_follows_the_definitions_that_last_ran(site, monkeypatch):
    monkeypatch.setenv("ELSEWHERE", str(site.data))
    own = {"taxi_warehouse": TaxiWarehouse(data_dir=dg.EnvVar("ELSEWHERE"))}
    defs = build_defs(own, fleets=["yellow"], key_prefix="nyc")
    site.publish("2024-01", trips(3))
    with open_instance(site.settings) as instance:
        job = defs.resolve_job_def("load_yellow")
        assert job.execute_in_process(partition_key="2024-01", instance=instance).success

    site.taxi("load", site.file("more.csv", trips(3, "2024-02")))
    refused = site.taxi("load", site.file("green.csv", GREEN), status=1).stderr
    by_month = site.taxi("load", "2024-01", "--fleet", "green", status=1).stderr

    assert {key.partition("/")[0] for key in materialized(site)} == {"nyc"}
    assert (site.count(), site.count("core.GreenTrip")) == (6, 0)
    assert "is quarantined" in refused
    assert all("set to load only yellow" in said for said in (refused, by_month))


def test_command_follows_the_component_before_it_has_ever_run(site):
    write(site.root / "pyproject.toml", '[tool.dg.project]\nroot_module = "team"\n')
    write(site.root / "src/team/defs/taxi/defs.yaml", COMPONENT)
    site.publish("2024-01", GREEN, "green")

    sources = yaml.safe_load(site.taxi("dbt-sources").stdout)["sources"]
    assert not site.data.exists()
    site.taxi("load", "2024-01")

    defs = taxi_assets.TaxiComponent(fleets=["green"], key_prefix="nyc/taxi").build_defs(None)
    defined = {key.to_user_string() for key in defs.resolve_asset_graph().get_all_asset_keys()}
    tables = {table["name"]: table for source in sources for table in source["tables"]}
    named = {
        "/".join(t["config"]["meta"]["dagster"]["asset_key"])
        for t in tables.values()
        if "config" in t
    }
    assert "nyc/taxi/core/green_trip" in materialized(site) & named
    assert materialized(site) | named == defined
    assert {"name": "distance", "description": "Miles"} in tables["AllTrips"]["columns"]


def test_every_columns_lineage_names_a_column_of_an_asset_above(site):
    specs = {spec.key: spec for spec in build_defs().resolve_all_asset_specs()}
    lineage = {
        key.to_user_string(): spec.metadata["dagster/column_lineage"].deps_by_column
        for key, spec in specs.items()
        if "dagster/column_lineage" in spec.metadata
    }

    for key, columns in lineage.items():
        above = {dep.asset_key for dep in specs[dg.AssetKey.from_user_string(key)].deps}
        for dep in (dep for deps in columns.values() for dep in deps):
            there = specs[dep.asset_key].metadata["dagster/column_schema"].columns
            assert dep.asset_key in above
            assert dep.column_name in [column.name for column in there]
    assert len(lineage) == 18
    assert [dep.column_name for dep in lineage["mart/all_trips"]["distance"]] == [
        *("trip_miles", "trip_distance", "trip_distance")
    ]
    assert specs[dg.AssetKey(["core", "trip"])].freshness_policy.warn_window.days == 62
