"""`taxi doctor` sees when Windows' limit on paths would be passed."""

import pytest

from taxi_assets.files import LONGEST_PATH_BELOW
from taxi_assets.operations import diagnosis
from taxi_assets_tests.trips import trips


@pytest.mark.parametrize("setting", ["DATA_DIR", "ARCHIVE_DIRECTORY"])
def test_doctor_fails_from_the_first_character_too_many(site, monkeypatch, setting):
    site.publish("2024-01", trips(1))
    longest = site.root / "the-longest-that-fits"
    monkeypatch.setattr(diagnosis, "path_limit", lambda: len(str(longest)) + LONGEST_PATH_BELOW)

    site.set(**{setting: longest})
    assert "ok     path length" in site.taxi("doctor").stdout

    site.set(**{setting: f"{longest}x"})
    said = site.taxi("doctor", status=1).stdout
    assert "FAILED path length" in said
    assert f"TAXIPIPELINE_{setting}" in said


@pytest.mark.parametrize(
    ("platform", "long_paths", "limit"),
    [("win32", False, 259), ("win32", True, None), ("linux", False, None)],
)
def test_only_windows_without_long_paths_has_a_limit(monkeypatch, platform, long_paths, limit):
    with monkeypatch.context() as patch:
        patch.setattr(diagnosis.sys, "platform", platform)
        patch.setattr(diagnosis, "_long_paths_are_enabled", lambda: long_paths)
        found = diagnosis.path_limit()

    assert found == limit
