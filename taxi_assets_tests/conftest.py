import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from taxi_assets.warehouse.sqlserver.kept_servers import keeping_servers
from taxi_assets_tests.database import Database
from taxi_assets_tests.loopback import Cdn, serving
from taxi_assets_tests.site import Site

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

REAL_FILES = Path(__file__).parents[2] / "shared" / "tlc"


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("TAXIPIPELINE_") or name == "DAGSTER_HOME":
            monkeypatch.delenv(name)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture
def site(tmp_path, monkeypatch):
    return Site(tmp_path, monkeypatch)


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


@pytest.fixture(params=["embedded", "sqlserver"])
def any_site(request):
    """A site on each warehouse. The tests that use it are the conformance suite."""
    return request.getfixturevalue("site" if request.param == "embedded" else "server_site")


@pytest.fixture
def cdn(site):
    server = Cdn(site.tlc.parent)
    with serving(server) as url:
        server.url = f"{url}/trip-data/"
        site.set(API_BASE_URL=server.url)
        yield server


@pytest.fixture
def real_files():
    if not REAL_FILES.is_dir():
        pytest.skip("the real TLC files are not in ../shared/tlc")
    return REAL_FILES
