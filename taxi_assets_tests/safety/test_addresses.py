"""A mistyped address gives away no secret, and a folder is never an address."""

import pytest
import yaml

from taxi_assets_tests.trips import trips, write

SECRET = "hunter2"
HOST = "127.0.0.1:1"


def assert_no_secret(site, *results):
    for result in results:
        assert SECRET not in result.output
    for path in site.root.rglob("*"):
        assert SECRET not in path.name
        assert path.is_dir() or SECRET.encode() not in path.read_bytes(), path


@pytest.mark.parametrize(
    "address",
    [
        f"htp://me:{SECRET}@{HOST}/x",
        f"me:{SECRET}@{HOST}/x",
        f"m:{SECRET}@{HOST}/x",
        f"//me:{SECRET}@{HOST}/x",
        f"http:/me:{SECRET}@{HOST}/x",
        f"http:///me:{SECRET}@{HOST}/x",
        f"http//me:{SECRET}@{HOST}/x",
        f"http:\\\\me:{SECRET}@{HOST}/x",
        f"'http://me:{SECRET}@{HOST}/x'",
        f"http://me:{SECRET}/a@{HOST}/x",
        f"http://127.0.0.1:1/{SECRET}@{HOST}/x",
        f"http://me:{SECRET}#a@{HOST}/x",
        f"http://me:{SECRET}?a@{HOST}/x",
        f"http://me:[{SECRET}]@{HOST}/x",
        f"http://me:{SECRET}€@{HOST}/x",
        f"http://me:{SECRET}127.0.0.1/x",
        f"127.0.0.1/x?token={SECRET}",
        f"file://me:{SECRET}@{HOST}/x",
    ],
)
def test_mistyped_tlc_address_is_refused_without_being_repeated(site, address):
    site.set(API_BASE_URL=address)

    results = [site.taxi(*call, status=1) for call in (["load", "2024-01"], ["status"], ["doctor"])]

    assert all("TAXIPIPELINE_API_BASE_URL: must be" in result.stderr for result in results)
    assert_no_secret(site, *results)


@pytest.mark.parametrize(
    "address",
    [
        f"http://me:a@{SECRET}@{HOST}/x?token={SECRET}",
        f"http://{HOST}/x/&token={SECRET}",
        f"http://{HOST}/x/token={SECRET}",
        f"{SECRET}@127.0.0.1/x",
    ],
)
def test_address_that_fails_in_use_leaves_no_secret_on_record(site, address):
    site.set(API_BASE_URL=address, HTTP_RETRIES=0)

    load, doctor = site.taxi("load", "2024-01", status=1), site.taxi("doctor", status=1)

    assert "TAXIPIPELINE_API_BASE_URL" in load.output
    assert_no_secret(site, load, doctor, site.taxi("status"))


def test_file_url_and_folder_with_an_at_sign_still_work(site):
    site.publish("2024-01", trips(3))
    site.set(API_BASE_URL=site.tlc.as_uri(), ARCHIVE_DIRECTORY="me@corp/bronze")

    site.taxi("load", "2024-01")

    assert list((site.root / "me@corp" / "bronze").rglob("*.parquet"))


@pytest.mark.parametrize(
    "setting", ["DATA_DIR", "INPUT_DIRECTORY", "ARCHIVE_DIRECTORY", "CONTRACTS_DIR"]
)
@pytest.mark.parametrize(
    "address",
    [
        f"s3://me:{SECRET}@bucket",
        "s3:/bucket",
        "s3//bucket",
        "file:///x",
        f"sftp://me:{SECRET}@{HOST}/x",
    ],
)
def test_folder_setting_refuses_an_address(site, setting, address):
    file = site.file("a.csv", trips(3))
    before = set(site.root.rglob("*"))
    site.set(**{setting: address})

    result = site.taxi("load", file, status=1)

    assert f"TAXIPIPELINE_{setting}: must be a folder" in result.stderr
    assert set(site.root.rglob("*")) == before
    assert_no_secret(site, result)


@pytest.mark.parametrize("call", [["load"], ["report", "--output"]])
def test_address_is_not_taken_for_a_file(site, call):
    result = site.taxi(*call, f"http://me:{SECRET}@{HOST}/a.csv", status=2)

    assert "address" in result.stderr
    assert_no_secret(site, result)


@pytest.mark.parametrize("urls", [f"me:{SECRET}@{HOST}", f"jsn://me:{SECRET}@{HOST}"])
def test_doctor_names_a_mistyped_alert_address(site, urls):
    site.set(ALERT_URLS=urls)

    result = site.taxi("doctor", status=1)

    assert "TAXIPIPELINE_ALERT_URLS" in result.output
    assert_no_secret(site, result)


@pytest.mark.parametrize(
    "text",
    [
        f"mssql:/me:{SECRET}@{HOST}/x",
        f"mssql://me:a@{SECRET}?b@{HOST}/x",
        f"mssql://me@{HOST}/x&password={SECRET}",
        f"Server=me:{SECRET}@127.0.0.1,1;Database=x",
        f"Server=127.0.0.1,1;Database=x Password={SECRET}",
    ],
)
def test_mistyped_connection_string_is_not_repeated(site, text):
    site.set(CONNECTION_STRING=text)

    result = site.taxi("status", status=1)

    assert "TAXIPIPELINE_CONNECTION_STRING cannot be read" in result.stderr
    assert_no_secret(site, result, site.taxi("doctor", status=1))


@pytest.mark.parametrize(
    "url",
    [
        f"postgresql+psycopg:/me:{SECRET}@{HOST}/x",
        f"postgresql+psycopg:///me:{SECRET}@{HOST}/x",
        f"postgresql+psycopg://me:a@{SECRET}/b@{HOST}/x",
        f"postgresql+psycopg://me:{SECRET}/#@{HOST}/x",
        f"postgresql+psycopg://{HOST}/x?user=me@corp&password={SECRET}",
        f"postgresql+psycopg://{HOST}/x?sslmode=require;password={SECRET}",
        f"sqlite://me:{SECRET}@{HOST}/x?token={SECRET}",
    ],
)
def test_mistyped_source_url_leaves_no_secret_on_record(site, monkeypatch, url):
    source = {"source_type": "database", "fleet": "yellow", "source_system": "old"}
    source |= {"load_type": "full", "url_env": "OLD_URL", "table": "trips"}
    site.set(CONTRACTS_DIR=write(site.root / "own" / "old.yaml", yaml.safe_dump(source)).parent)
    monkeypatch.setenv("OLD_URL", url)

    result = site.taxi("load", "--source", "old", status=1)

    assert "OLD_URL" in result.stderr
    assert_no_secret(site, result, site.taxi("status"))
