import pytest

from taxi_assets.months import utc_now
from taxi_assets_tests.trips import trips


@pytest.fixture
def loaded(site):
    site.load("jan.csv", trips(10))
    site.load("feb.parquet", trips(10, "2024-02"))
    site.load("bad.csv", "nonsense")
    site.load("all_wrong.csv", trips(3, "2024-03", fare_amount=-1.0))
    return site


SELECTED = [
    ("--file feb.parquet", "2"),
    ("--file *.csv", "1 3 4"),
    ("--month 2024-02..2024-06", "2"),
    (f"--ingestion-date {utc_now():%Y-%m-%d}", "1 2"),
    ("--ingestion-date 2020-01-01..2020-12-31", ""),
    ("--status FAILED", "3 4"),
    ("--status QUARANTINED", "3"),
    ("--source nyc_tlc --month 2024-01", "1"),
    ("--domain mobility", "1 2"),
    ("--entity green_trips", ""),
    ("--stale", ""),
]


def test_selectors(loaded):
    def chosen(selectors):
        lines = loaded.taxi("reprocess", "--dry-run", *selectors.split()).stdout.splitlines()
        return " ".join(line.split()[0] for line in lines if "yellow" in line)

    assert [(selectors, chosen(selectors)) for selectors, _ in SELECTED] == SELECTED
    assert len(loaded.batches()) == 4


def test_needs_either_ids_or_selectors(loaded):
    loaded.taxi("reprocess", status=2)
    loaded.taxi("reprocess", 1, "--stale", status=2)
    assert "no batch 99" in loaded.taxi("reprocess", 99, status=1).stderr


def test_stale_batches_are_rebuilt_from_bronze_and_linked(loaded):
    for path in (loaded.root / "files").iterdir():
        path.unlink()
    loaded.edit_contract(
        lambda fields: fields["rules"]["R005"].update(reject_when="fare_amount < 7")
    )

    loaded.taxi("reprocess", "--stale", "--reason", "stricter fares")

    assert loaded.count() == 16
    assert [(b.batch_id, b.parent_batch_id) for b in loaded.batches(is_current=True)] == [
        (5, 1),
        (6, 2),
    ]
    assert (
        loaded.one(
            "SELECT DISTINCT reprocess_reason FROM ops.control_ingestion_batches WHERE "
            "reprocess_flag = 1"
        )
        == "stricter fares (In the contract: R005 was `fare_amount < 0` and is `fare_amount < 7`.)"
    )
    assert "reprocess of" in loaded.taxi("status", 5).stdout


def test_one_month_of_a_split_file_is_rebuilt_alone(site):
    site.load("a.csv", trips(10) + trips(12, "2024-02") + trips(1, "2002-01"))

    site.reprocess(1)
    site.taxi("reprocess", "--source", "nyc_tlc")

    assert [(b.source_month, b.rows) for b in site.batches(is_current=True)] == [
        ("2024-02", 13),
        ("2024-01", 10),
    ]
    assert site.count() == 23


@pytest.mark.fault
def test_damaged_bronze_is_never_loaded_and_the_original_restores_it(loaded):
    kept = loaded.data / "bronze" / loaded.imports()[0].bronze_path
    kept.chmod(0o644)
    kept.write_text(kept.read_text().replace("5.5", "6.5"))

    assert "no longer has the hash" in loaded.taxi("reprocess", 1, status=1).stderr
    loaded.taxi("load", loaded.root / "files" / "jan.csv")
    loaded.taxi("reprocess", 1)
