import os

import pytest

from taxi_assets.errors import TaxiError
from taxi_assets.settings import load_settings, pinned


def test_environment_beats_env_local_which_beats_env(site):
    (site.root / ".env").write_text(
        "TAXIPIPELINE_FILE_PATTERN=a\nTAXIPIPELINE_HTTP_RETRIES=1\nTAXIPIPELINE_CSV_DELIMITER=tab\nOTHER=1"
    )
    (site.root / ".env.local").write_text(
        "TAXIPIPELINE_FILE_PATTERN=b\nTAXIPIPELINE_HTTP_RETRIES=2"
    )
    site.set(HTTP_RETRIES=3)

    settings = load_settings()

    assert (settings.csv_delimiter, settings.file_pattern, settings.http_retries) == ("\t", "b", 3)


def test_wrong_value_names_its_variable(site):
    site.set(BULK_COPY_BATCH_SIZE="many")

    with pytest.raises(TaxiError, match="TAXIPIPELINE_BULK_COPY_BATCH_SIZE"):
        load_settings()


def test_dagsters_copy_of_env_does_not_change_the_order(site, monkeypatch):
    (site.root / ".env").write_text("TAXIPIPELINE_FILE_PATTERN=a\nTAXIPIPELINE_DATA_DIR=elsewhere")
    (site.root / ".env.local").write_text("TAXIPIPELINE_FILE_PATTERN=b")
    for name, value in pinned(os.environ).items():
        monkeypatch.setenv(name, value)
    site.set(FILE_PATTERN="a", DATA_DIR="elsewhere")

    settings = load_settings()

    assert (settings.file_pattern, settings.data_dir) == ("b", site.data)
