import gc
import os
import shutil
import signal
import uuid
from contextlib import closing
from functools import partial
from pathlib import Path

import psycopg
import pytest
import requests
from hypothesis import HealthCheck, settings

from taxi_assets.runtime.worker import working
from taxi_assets.settings import Settings
from taxi_assets.stages.staging import sorting
from taxi_assets.storage.objects import ObjectPath
from taxi_assets.warehouse.sqlserver.kept_servers import keeping_servers
from taxi_assets_tests.database import Database
from taxi_assets_tests.loopback import Cdn, serving
from taxi_assets_tests.readers.reading import read_trips
from taxi_assets_tests.reuse import close_connections, reuse_set_up
from taxi_assets_tests.site import Site
from taxi_assets_tests.sources.postgres import postgres
from taxi_assets_tests.storage.servers import s3

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

REAL_FILES = Path(__file__).with_name("real_files")
SHARED = Path(__file__).parents[2] / "shared"  # larger files, which are not in the project
_IN_MEMORY = "/dev/shm"
# A test that uses one of these fixtures starts a server, or needs one.
_SERVERS = {"database", "url", "kafka", "s3_environment", "cdn", "api", "hook", "postgres_url"}
_SITES = {"embedded": "site", "lakehouse": "lake_site", "sqlserver": "server_site"}
# The conformance tests that run there without TAXI_TEST_LAKEHOUSE=all, by parts of their ids.
_ALWAYS_ON_THE_LAKEHOUSE = (
    *("test_commands.py", "test_all_trips.py", "ledger/", "operations/", "report/", "safety/"),
    *("test_steps.py", "test_python.py", "test_changes.py", "test_tables_have_the_columns"),
    "test_kill_in_each_step[lakehouse-FinishBatch]",
)
# Long stories of many loads, by parts of their ids. They would double the time of `make test`.
_SLOW = (
    *("upgrade/", "test_random_", "test_month_states.py", "test_right_or_held.py", "test_steps.py"),
    *("test_each_trip_once.py", "test_held_files.py", "test_promises.py", "test_options.py"),
    *("warehouse/test_embedded.py", "test_rollback.py", "test_tools.py", "test_operating.py"),
    *("test_summary.py", "test_folders.py", "processes_of_their_own", "../shared/"),
)


def pytest_configure():
    """The tests write many small databases, and are an eighth quicker with no disk to wait for."""
    if os.access(_IN_MEMORY, os.W_OK) and shutil.disk_usage(_IN_MEMORY).free > 4e9:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", _IN_MEMORY)


def pytest_collection_modifyitems(config, items):
    if os.environ.get("TAXI_TEST_LAKEHOUSE") != "all":
        config.hook.pytest_deselected(items=[*filter(_is_only_on_request, items)])
        items[:] = [item for item in items if not _is_only_on_request(item)]
    for item in items:
        if _SERVERS & set(item.fixturenames):
            item.add_marker(pytest.mark.server)
        if any(part in item.nodeid for part in _SLOW):
            item.add_marker(pytest.mark.slow)


def _is_only_on_request(item):
    site = getattr(item, "callspec", None) and item.callspec.params.get("any_site")
    return site == "lakehouse" and not any(part in item.nodeid for part in _ALWAYS_ON_THE_LAKEHOUSE)


def pytest_collection_finish():
    gc.set_threshold(20_000)
    gc.freeze()  # or the collector would walk through all that is imported, again and again
    # A shell's background job ignores Ctrl-C, and so would the commands that tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("TAXIPIPELINE_") or name == "DAGSTER_HOME":
            monkeypatch.delenv(name)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="session", autouse=True)
def _reusing_set_up():
    with pytest.MonkeyPatch.context() as patch:
        reuse_set_up(patch)
        yield


@pytest.fixture
def site(tmp_path, tmp_path_factory, monkeypatch):
    """Each test's is at the same path, which lets reuse.py copy files that name it."""
    root = tmp_path_factory.getbasetemp() / "site"
    yield Site(root, monkeypatch)
    close_connections()
    os.chdir(tmp_path)
    root.rename(tmp_path / "site")  # where pytest keeps it if the test failed


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """`read(name, content)` gives a file's trips, several times as quickly as loading it."""
    no_outside_settings = Settings.model_construct(data_dir=tmp_path_factory.mktemp("reading"))
    with working(no_outside_settings) as worker:
        yield partial(read_trips, worker)


@pytest.fixture(scope="session")
def database():
    if not (text := os.environ.get("TAXI_TEST_CONNECTION_STRING")):
        pytest.skip("TAXI_TEST_CONNECTION_STRING names no SQL Server")
    # A new connection is slow on its first statements, so the tests share one, as a command does.
    with closing(Database(text)) as own, keeping_servers():
        yield own


@pytest.fixture
def server_site(database, site):
    site.set(CONNECTION_STRING=database.connection_string)
    database.reset(site)
    return site


@pytest.fixture(scope="session")
def s3_environment():
    with s3() as environment:
        yield environment


@pytest.fixture
def bucket(s3_environment, monkeypatch):
    for name, value in s3_environment.items():
        monkeypatch.setenv(name, value)
    name = f"taxi-{uuid.uuid4().hex[:8]}"
    requests.put(f"{s3_environment['AWS_ENDPOINT_URL']}/{name}", timeout=30).raise_for_status()
    return ObjectPath(f"s3://{name}")


@pytest.fixture(scope="session")
def postgres_url():
    with postgres() as url:
        yield url.replace("+psycopg", "")


@pytest.fixture
def empty_database(postgres_url):
    """The URL of a new database in PostgreSQL."""
    name = f"taxi_{uuid.uuid4().hex[:8]}"
    with psycopg.connect(postgres_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        yield f"{postgres_url.rpartition('/')[0]}/{name}"
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def lake_site(empty_database, bucket, site):
    """Its inbox stays on the disk, where the tests put their files."""
    site.set(CONNECTION_STRING=empty_database, STORAGE_URL=bucket / "taxi")
    site.set(INPUT_DIRECTORY=site.inbox)
    site.taxi("db", "init")
    return site


@pytest.fixture(
    params=["embedded", *(pytest.param(one, marks=pytest.mark.server) for one in [*_SITES][1:])]
)
def any_site(request):
    """A site on each warehouse. The tests that use it are the conformance suite."""
    return request.getfixturevalue(_SITES[request.param])


@pytest.fixture(params=["embedded", pytest.param("lakehouse", marks=pytest.mark.server)])
def delta_site(request):
    """A site with Delta tables: on a disk, and in object storage."""
    return request.getfixturevalue(_SITES[request.param])


@pytest.fixture(params=["small", "large"])
def either_path(request, monkeypatch):
    """Staging has another path for large batches, which this makes the smallest take."""
    if request.param == "large":
        monkeypatch.setattr(sorting, "LARGE_BATCH_ROWS", 1)


@pytest.fixture
def cdn(site):
    server = Cdn(site.tlc.parent)
    with serving(server) as url:
        server.url = f"{url}/trip-data/"
        site.set(API_BASE_URL=server.url)
        yield server


@pytest.fixture
def real_files():
    return REAL_FILES


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared")
    return SHARED
