"""Dagster's daemon and Celery workers, which share PostgreSQL, Redis, S3 and a warehouse."""

import os
import signal
import sys
import sysconfig
from contextlib import ExitStack, suppress
from pathlib import Path

import dagster as dg
import psutil
import pytest
import yaml

from taxi_assets.storage.files import remove
from taxi_assets_tests.faults.harness import FEBRUARY, NEW, OLD, keys
from taxi_assets_tests.proxy import proxy_for
from taxi_assets_tests.sources.postgres import postgres
from taxi_assets_tests.storage.servers import redis, wait_for
from taxi_assets_tests.trips import trips, write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
Status = dg.DagsterRunStatus
CODE = ("-m", "taxi_assets_tests.storage.celery_definitions")


class Cluster:
    def __init__(self, site, instance):
        self.site, self.instance, self.processes = site, instance, []

    def start(self, program, *arguments, **environment):
        """Each process has a data folder of its own."""
        name = f"{program}-{len(self.processes)}"
        environment["TAXIPIPELINE_DATA_DIR"] = str(self.site.root / name)
        with (self.site.root / f"{name}.log").open("w") as log:
            command = [Path(sysconfig.get_path("scripts"), program), *arguments]
            options = {"env": os.environ | environment, "stdout": log, "stderr": log}
            self.processes.append(psutil.Popen(command, start_new_session=True, **options))
        return self.processes[-1]

    def worker(self, moment="", own_signal="SIGKILL", **environment):
        url, name = os.environ["TAXI_TEST_REDIS"], f"worker-{len(self.processes)}"
        return self.start(
            *("celery", "-A", "dagster_celery.app", "-b", url, "--result-backend", url, "worker"),
            *("--pool=solo", "--without-mingle", "--prefetch-multiplier=1", "-n", name),
            TAXI_TEST_MOMENT=moment,
            TAXI_TEST_SIGNAL=own_signal,
            **environment,
        )

    def daemon(self):
        return self.start("dagster-daemon", "run", *CODE)

    def launch(self, month):
        tags = f'{{"dagster/partition": "{month}"}}'
        assert not self.start(
            "dagster", "job", "launch", *CODE, "-j", "load_yellow", "--tags", tags
        ).wait()

    def statuses(self):
        runs = self.instance.get_runs(dg.RunsFilter(job_name="load_yellow"), ascending=True)
        return [run.status for run in runs]

    def wait_for_statuses(self, *wanted):
        with suppress(AssertionError):
            wait_for(lambda: self.statuses() == [*wanted], 240)
        assert self.statuses() == [*wanted]

    def messages(self):
        runs = self.instance.get_runs()
        return [entry for run in runs for entry in self.instance.all_logs(run.run_id)]

    def workers_that_ran_steps(self):
        events = [entry.dagster_event for entry in self.messages() if entry.is_dagster_event]
        said = [event.engine_event_data.metadata for event in events if event.is_engine_event]
        return {one["Celery worker"].value for one in said if "Celery worker" in one}

    def stop(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def cluster(storage_site, monkeypatch):
    with ExitStack() as stack:
        url = stack.enter_context(postgres()).replace("+psycopg", "+psycopg2")
        home = storage_site.root / "dagster_home"
        config = {
            "storage": {"postgres": {"postgres_url": url}},
            "compute_logs": {
                "module": "dagster.core.storage.noop_compute_log_manager",
                "class": "NoOpComputeLogManager",
            },
            "run_queue": {"dequeue_interval_seconds": 1},
            "run_retries": {
                "enabled": True,
                "max_retries": 4,
                "retry_on_asset_or_op_failure": False,
            },
            "telemetry": {"enabled": False},
        }
        write(home / "dagster.yaml", yaml.safe_dump(config))
        monkeypatch.setenv("DAGSTER_HOME", str(home))
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
        monkeypatch.setenv("TAXI_TEST_REDIS", stack.enter_context(redis()))
        storage_site.set(SENSOR_INTERVAL_SECONDS=3)
        cluster = Cluster(storage_site, stack.enter_context(dg.DagsterInstance.get()))
        stack.callback(cluster.stop)
        yield cluster


def test_backfill_the_same_month_twice_and_a_rebuild_elsewhere(cluster):
    site, months = (
        cluster.site,
        {"2024-01": OLD, "2024-02": FEBRUARY, "2024-03": trips(50, "2024-03")},
    )
    for month, rows in months.items():
        site.publish(month, rows)
    cluster.worker(), cluster.worker()
    backfill = ("job", "backfill", *CODE, "-j", "load_yellow", "--partitions", ",".join(months))
    assert not cluster.start("dagster", *backfill, "--noprompt").wait()
    cluster.daemon()

    cluster.wait_for_statuses(*[Status.SUCCESS] * 3)
    assert site.hashes() == keys(*months.values())
    assert len(cluster.workers_that_ran_steps()) == 2

    site.publish("2024-01", NEW)
    for _ in range(2):
        cluster.launch("2024-01")
    cluster.wait_for_statuses(*[Status.SUCCESS] * 5)
    assert site.hashes() == (expected := keys(*(months | {"2024-01": NEW}).values()))
    assert [batch.is_current for batch in site.batches(source_month="2024-01")] == [False, True]

    cluster.stop()
    remove(site.tlc)
    remove(site.stages)
    site.taxi("reprocess", "--month", "2024-01..2024-03")
    assert (site.hashes(), len(site.batches())) == (expected, 7)
    site.taxi("verify")


def test_worker_killed_in_each_step(cluster):
    """The watchdog learns of each death from the database, and a retry goes on elsewhere."""
    site = cluster.site
    site.load("yellow_tripdata_2024-01.csv", OLD)
    site.publish("2024-01", NEW)
    cluster.daemon()
    cluster.launch("2024-01")

    for moment, in_core in (
        ("stages.intake.landing_folders:LandingFolders.keep_in_bronze", OLD),
        ("stages.staging.month:sort_rows", OLD),
        ("FinishBatch", OLD),  # in the swap's transaction
        ("before defs.marts:refresh_marts", NEW),
    ):
        assert cluster.worker(moment).wait(240) == -signal.SIGKILL
        assert site.hashes() == keys(in_core)
    cluster.worker()

    cluster.wait_for_statuses(*[Status.FAILURE] * 4, Status.SUCCESS)
    assert site.one("SELECT SUM(trips) FROM mart.YellowTripDailyZone") == len(NEW)
    assert [batch.state for batch in site.batches()] == ["replaced", "abandoned", "current"]
    site.taxi("verify")


def test_worker_that_is_cut_off_loses_its_locks_and_changes_nothing(cluster):
    site = cluster.site
    site.publish("2024-01", OLD)
    cluster.daemon()
    with proxy_for(site) as proxy:
        frozen = cluster.worker(
            "stages.core.distinct_trips:DistinctTrips.compute",
            "SIGSTOP",
            TAXIPIPELINE_CONNECTION_STRING=proxy.connection_string,
        )
        cluster.launch("2024-01")
        wait_for(lambda: frozen.status() == psutil.STATUS_STOPPED)
        site.publish("2024-01", NEW)
        cluster.worker()
        cluster.launch("2024-01")
        wait_for(lambda: any("Waiting for another load" in e.message for e in cluster.messages()))
        assert site.count() == 0

        proxy.cut_all()  # new connections would work
        cluster.wait_for_statuses(Status.FAILURE, Status.SUCCESS, Status.SUCCESS)
        before = site.batches()
        frozen.resume()
        wait_for(
            lambda: any(
                e.dagster_event_type == dg.DagsterEventType.STEP_FAILURE for e in cluster.messages()
            )
        )

    assert (site.hashes(), site.batches()) == (keys(NEW), before)
    site.taxi("verify")
