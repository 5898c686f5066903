import shutil
import uuid

import pytest
import requests

from taxi_assets.storage.objects import ObjectPath
from taxi_assets_tests.site import Site
from taxi_assets_tests.storage.servers import s3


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


@pytest.fixture
def storage_site(server_site, bucket, monkeypatch):
    """SQL Server and object storage. Each command, and each step, gets an empty disk."""
    server_site.set(STORAGE_URL=bucket / "taxi")
    server_site.store = bucket / "taxi"

    def on_a_new_disk(method):
        def call(*arguments, **options):
            for folder in set(server_site.data.glob("*")) - {server_site.data / "dagster"}:
                shutil.rmtree(folder)
            return method(*arguments, **options)

        return call

    for name in ("taxi", "step"):
        monkeypatch.setattr(Site, name, on_a_new_disk(getattr(Site, name)))
    return server_site
