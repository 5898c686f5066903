import shutil

import pytest

from taxi_assets_tests.site import Site


@pytest.fixture(params=["lakehouse", "sqlserver"])
def storage_site(request, bucket, monkeypatch):
    """Object storage, with each database. Each command, and each step, gets an empty disk."""
    site = request.getfixturevalue("lake_site" if request.param == "lakehouse" else "server_site")
    site.set(STORAGE_URL=bucket / "taxi", INPUT_DIRECTORY="")
    # Where the files are that one step stores for the next.
    site.stages = site.store / ("warehouse/stages" if request.param == "lakehouse" else "work")

    def on_a_new_disk(method):
        def call(*arguments, **options):
            for folder in set(site.data.glob("*")) - {site.data / "dagster"}:
                shutil.rmtree(folder)
            return method(*arguments, **options)

        return call

    for name in ("taxi", "step"):
        monkeypatch.setattr(Site, name, on_a_new_disk(getattr(Site, name)))
    return site
