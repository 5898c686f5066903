"""The definitions as others meet them: their names, and merged with a team's own."""

import json
import logging
import os
import re
from pathlib import Path

import dagster as dg
import pyarrow as pa
import pytest

import taxi_assets
from taxi_assets import TaxiError, TaxiWarehouse, build_defs
from taxi_assets.defs import names
from taxi_assets.months import current_month
from taxi_assets_tests.trips import trips

SNAPSHOT = Path(__file__).with_name("definitions.txt")


def test_names_are_those_of_the_snapshot(site):
    """People's selections, history and sensor states depend on them. Add lines; remove none."""
    defs = build_defs()
    dg.Definitions.validate_loadable(defs)
    repository = defs.get_repository_def()

    lines = [f"check {key.to_user_string()}" for key in repository.asset_graph.asset_check_keys]
    lines += [f"job {job.name}" for job in defs.jobs]
    lines += [f"resource {key}" for key in defs.resources]
    lines += [f"sensor {one.name} {one.default_status.name}" for one in defs.sensors]
    lines += [f"schedule {one.name} {one.default_status.name}" for one in defs.schedules]
    for spec in defs.resolve_all_asset_specs():
        after = "".join(f" after {dep.asset_key.to_user_string()}" for dep in spec.deps)
        lines.append(f"asset {spec.key.to_user_string()} in {spec.group_name}{after}")

    assert sorted(lines) == SNAPSHOT.read_text().splitlines()


def test_assets_are_described_and_partitioned_by_the_exported_months(site):
    specs = build_defs().resolve_all_asset_specs()

    for spec in specs:
        assert spec.description
        assert spec.metadata["dagster/column_schema"].columns
        assert all(column.description for column in spec.metadata["dagster/column_schema"].columns)
        if spec.group_name != "reference":
            fleet = spec.group_name.replace("all_fleets", "yellow")
            assert spec.partitions_def == taxi_assets.monthly_partitions(fleet)
    months = taxi_assets.monthly_partitions().get_partition_keys()
    assert (months[0], months[-1]) == ("2009-01", current_month())


def test_source_has_no_private_dagster_and_no_process_wide_trick():
    forbidden = re.compile(
        r"dagster(_\w+)?\._|dagster_shared|\b(dg|instance|context)\._|instance_class:"
        r"|^class .*\(.*(DagsterInstance|Storage)|sys\.modules|sys\.meta_path"
        r"|\bnice\(|setswitchinterval|gc\.(freeze|disable)|^warnings\.",
        re.MULTILINE,
    )
    project = Path(__file__).parents[2]
    files = [*project.glob("taxi_assets/**/*.py"), *project.glob("examples/**/*.py")]

    found = [
        (path.name, match[0])
        for path in (*files, project / "dagster.yaml")
        for match in forbidden.finditer(path.read_text("utf-8"))
    ]

    assert len(files) > 100
    assert found == [("machine.py", "gc.freeze")]
    callers = {path.name for path in files if "spare_the_collector()" in path.read_text("utf-8")}
    assert callers == {"machine.py", "main.py", "runner.py"}  # the command, and its workers


def test_calls_that_dagster_does_not_mark_public_are_in_one_module():
    from dagster._annotations import is_public

    source = Path(taxi_assets.__file__).parent
    calls = {
        (path.name, name)
        for path in source.rglob("*.py")
        for name in re.findall(r"instance\.(\w+)\(", path.read_text("utf-8"))
    }

    assert {file for file, name in calls if not is_public(getattr(dg.DagsterInstance, name))} == {
        "dagster_internals.py"
    }


def test_merging_changes_nothing_of_a_teams(site):
    stored = []

    class TheirIoManager(dg.IOManager):
        def handle_output(self, context, obj):
            stored.append(obj)

        def load_input(self, context):
            return stored[-1]

    @dg.asset(deps=[["core", "trip"]], partitions_def=taxi_assets.monthly_partitions())
    def report(warehouse: dg.ResourceParam[str], taxi_warehouse: TaxiWarehouse):
        return warehouse, taxi_warehouse.query("SELECT count(*) AS trips FROM core.Trip")

    executor = dg.multiprocess_executor.configured({"max_concurrent": 7}, name="theirs")
    loggers = {"theirs": dg.LoggerDefinition(lambda _: logging.getLogger("theirs"))}
    theirs = dg.Definitions(
        assets=[report],
        jobs=[dg.define_asset_job("reports", "*report")],
        resources={"warehouse": "their warehouse", "io_manager": TheirIoManager()},
        executor=executor,
        loggers=loggers,
    )
    site.publish("2024-01", trips(5))
    environment = dict(os.environ)

    job = dg.Definitions.merge(build_defs(), theirs).resolve_job_def("reports")
    with dg.DagsterInstance.ephemeral() as instance:
        result = job.execute_in_process(partition_key="2024-01", instance=instance)
        tags = instance.get_run_by_id(result.run_id).tags

    assert (job.executor_def, job.loggers, job.tags) == (executor, loggers, {})
    assert not [tag for tag in tags if "taxi" in tag]
    assert stored == [("their warehouse", pa.table({"trips": [5]}))]
    assert dict(os.environ) == environment


def test_resources_can_be_overridden(site):
    elsewhere = site.root / "elsewhere"
    site.file("mirror/yellow_tripdata_2024-01.parquet", trips(5))
    overrides = {
        "taxi_warehouse": TaxiWarehouse(data_dir=str(elsewhere)),
        "taxi_tlc": taxi_assets.TaxiTlc(base_url=str(site.root / "files" / "mirror")),
    }

    build_defs(overrides).resolve_job_def("load_yellow").execute_in_process(partition_key="2024-01")

    assert taxi_assets.connect(elsewhere).query("SELECT trip_id FROM core.Trip").num_rows == 5
    assert not site.data.exists()
    with pytest.raises(TaxiError, match="warehouse: the resources are taxi_warehouse and taxi_tlc"):
        build_defs({"warehouse": overrides["taxi_warehouse"]})


def job_on_the_default_executor():
    theirs = dg.Definitions(
        jobs=[dg.define_asset_job("theirs", dg.AssetSelection.groups("yellow"))]
    )
    return dg.Definitions.merge(build_defs(), theirs).resolve_job_def("theirs")


STAGES = [
    ["landing", "yellow_trip_raw"],
    ["staging", "yellow_trip_clean"],
    ["core", "trip"],
    ["mart", "yellow_trip_daily_zone"],
]


# Forking saves each step its imports. Such a process has seen nothing of the other steps either.
FORKED = {"start_method": {"forkserver": {"preload_modules": [__name__]}}}


@pytest.mark.parametrize("runs", [[STAGES], [[key] for key in STAGES]], ids=["together", "alone"])
def test_steps_work_in_processes_of_their_own(site, runs):
    is_forked = len(runs) > 1 and os.name == "posix"
    site.publish("2024-01", trips(5))
    processes = set()
    with dg.instance_for_test() as instance:
        for keys in runs:
            with dg.execute_job(
                dg.reconstructable(job_on_the_default_executor),
                instance,
                run_config={"execution": {"config": {"multiprocess": FORKED}}} if is_forked else {},
                tags={names.MONTH_TAG: "2024-01"},
                asset_selection=[*map(dg.AssetKey, keys)],
                raise_on_error=True,
            ) as result:
                processes |= {event.pid for event in result.get_step_success_events()}
                watched = instance.get_run_by_id(result.run_id).tags[names.PROCESS_TAG]
                assert os.getpid() in json.loads(watched)  # the run's process, not a step's

    assert len(processes - {os.getpid()}) == 4
    assert site.one("SELECT sum(trips) FROM mart.YellowTripDailyZone") == site.count() == 5
