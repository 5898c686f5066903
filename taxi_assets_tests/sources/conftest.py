from contextlib import closing

import pytest

from taxi_assets.sources.database import table
from taxi_assets_tests.sources.kafka import CONTRACT, Cluster
from taxi_assets_tests.sources.origin import Origin
from taxi_assets_tests.sources.postgres import postgres


@pytest.fixture(scope="session")
def url():
    with postgres() as address:
        yield address


@pytest.fixture
def origin(site, url, monkeypatch):
    monkeypatch.setenv("OLD_URL", url)
    monkeypatch.setattr(table, "_ROWS_AT_A_TIME", 4)
    return Origin(site, url)


@pytest.fixture
def kafka(site, monkeypatch):
    with closing(Cluster()) as cluster:
        monkeypatch.setenv("BROKERS", cluster.address)
        site.set(PATIENCE_SECONDS=30)
        site.declare("live", **CONTRACT)
        yield cluster
