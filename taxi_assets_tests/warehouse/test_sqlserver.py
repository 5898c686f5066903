"""Loading on SQL Server. These need TAXI_TEST_CONNECTION_STRING."""

from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import pytest
import sqlalchemy as sa

from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.errors import TaxiError
from taxi_assets.warehouse.sqlserver import bulk
from taxi_assets.warehouse.sqlserver.sender import Sender
from taxi_assets.warehouse.sqlserver.server import odbc
from taxi_assets.warehouse.sqlserver.store import SqlServerWarehouse
from taxi_assets_tests.trips import reversal, row_hash, trip, trips

ROWS = [*trips(20), trip(0), reversal(trip(1)), trip(30, tip_amount="x")]
OFFICIAL = "yellow_tripdata_2024-01.csv"


def test_calls_of_the_c_sharp_tool_give_its_counts_and_can_be_repeated(server_site, database):
    server_site.load("a.csv", ROWS)
    database.execute("DELETE FROM core.Trip WHERE source_raw_id < 4")

    def output(procedure, name):
        call = f"EXEC {procedure} @batch_id = 1, @{name} = @n OUTPUT"
        return database.execute(f"DECLARE @n INT; {call}; SELECT @n")[0][0]

    counts = [
        output("staging.usp_clean_yellow_trip_data", "rows_cleaned"),
        output("staging.usp_reject_invalid_yellow_trip_data", "rows_rejected"),
        output("staging.usp_deduplicate_yellow_trip_data", "rows_deduplicated"),
        output("core.usp_load_trip", "rows_loaded"),
    ]
    database.execute(
        "EXEC landing.usp_insert_yellow_trip_raw @batch_id = 1, @raw_id = 1",
        "EXEC core.usp_load_trip @batch_id = 1",
        "EXEC ops.usp_finish_batch @batch_id = 1, @batch_status = 'COMPLETED'",
    )

    assert counts == [21, 2, 1, 20]
    assert server_site.hashes() == sorted(map(row_hash, trips(20)))
    server_site.taxi("verify")


def test_batch_that_is_opened_by_hand_is_a_record_and_never_reaches_core(server_site, database):
    insert_raw = "EXEC landing.usp_insert_yellow_trip_raw"
    server_site.load("a.csv", trips(3))

    database.execute(
        "DECLARE @id BIGINT; "
        "EXEC ops.usp_start_batch @source_file_name = 'b.csv', @batch_id = @id OUTPUT",
        *2 * [f"{insert_raw} @batch_id = 2, @import_file_id = 1, @extra = '1'"],
        "EXEC ops.usp_log_error "
        "@batch_id = 2, @step_name = 'Mine', @error_message = 'No', @error_line = 7",
        "EXEC ops.usp_finish_batch @batch_id = 2, @batch_status = 'FAILED', @total_rows_read = 2",
    )  # fmt: skip

    assert server_site.sql("SELECT raw_id FROM landing.YellowTripRaw WHERE batch_id = 2") == [
        (1,),
        (2,),
    ]
    assert server_site.one("SELECT error_message FROM ops.ExecutionError") == "No; line 7"
    assert (server_site.batch(2).batch_status, server_site.batch(2).rows) == ("FAILED", 2)
    for call, said in (
        ("staging.usp_clean_yellow_trip_data @batch_id = 2", "Give its file to `taxi load`"),
        ("core.usp_load_trip @batch_id = 2", "not current"),
        ("ops.usp_finish_batch @batch_id = 1, @batch_status = 'FAILED'", "No such batch"),
    ):
        with pytest.raises(odbc().Error, match=said):
            database.execute(f"EXEC {call}")
    server_site.taxi("load", server_site.file("c.csv", trips(4, "2024-02")))
    for command in (["status"], ["status", "--json"], ["verify"], ["clean"], ["report"]):
        server_site.taxi(*command)
    assert server_site.count() == 7


@pytest.mark.parametrize("by_bulk_copy", [True, False])
def test_rows_are_committed_in_pieces_and_a_load_goes_on_from_some(
    server_site, database, monkeypatch, by_bulk_copy
):
    server_site.set(BULK_COPY_BATCH_SIZE=400)
    monkeypatch.setattr(bulk, "has_bulk_copy", lambda: by_bulk_copy)
    rows = [*trips(1500), trip(1501, fare_amount=-1.0)]
    rows.insert(0, trip(1502, fare_amount=-1.0))
    path, chunks = server_site.file("a.csv", rows), Sender._chunks

    def failing_late(*arguments):
        yield from islice(chunks(*arguments), 3)
        raise TaxiError("The reader failed.")

    with monkeypatch.context() as patch:
        patch.setattr(Sender, "_chunks", failing_late)
        server_site.taxi("load", path, status=1)

    assert server_site.count("landing.YellowTripRaw") in (800, 1200)
    server_site.taxi("load")
    assert server_site.count() == 1500
    assert server_site.count("staging.YellowTripRejected WHERE fare_amount = '-1.0'") == 2
    server_site.assert_reconciled()


def test_retention_that_stops_between_pieces_is_finished_later(server_site, monkeypatch):
    server_site.set(BULK_COPY_BATCH_SIZE=5)
    server_site.load("a.csv", ROWS)
    server_site.edit_contract({"landing_retention_days": 0})
    pieces = Sender.pieces

    def only_two(*arguments):
        yield from pieces(*arguments)[:2]
        raise TaxiError("The server went away.")

    with monkeypatch.context() as patch:
        patch.setattr(Sender, "pieces", only_two)
        server_site.taxi("clean", status=1)

    assert server_site.count("landing.YellowTripRaw") == 13
    server_site.taxi("verify")
    server_site.taxi("clean")
    assert server_site.count("landing.YellowTripRaw") == 3


def test_rules_mean_what_they_do_on_the_embedded_warehouse(server_site):
    halves = "passenger_count / 2 > 0"  # a fraction in DuckDB, and a whole number in T-SQL
    server_site.edit_contract(lambda fields: fields["rules"]["R007"].update(reject_when=halves))

    server_site.load("a.csv", [trip(0), trip(1, passenger_count=0)])

    assert server_site.sql("SELECT raw_id FROM staging.YellowTripRejected") == [(1,)]


@pytest.mark.parametrize(
    ("lost", "said"), [("clean", "staging has 20 clean and 2"), ("raw", "Landing has lost rows")]
)
def test_procedures_fail_a_batch_whose_rows_went_missing(
    server_site, database, monkeypatch, lost, said
):
    call, table = SqlServerWarehouse._call, load_contracts()["yellow"].tables[lost]

    def after_a_loss(*arguments, **values):
        database.execute(f"DELETE FROM {table} WHERE raw_id IN (5, 22)")
        call(*arguments, **values)

    monkeypatch.setattr(SqlServerWarehouse, "_call", after_a_loss)

    assert said in server_site.taxi("load", server_site.file("a.csv", ROWS), status=1).stderr
    assert server_site.count() == 0


def test_contract_edit_asks_for_init_and_a_changed_type_is_refused(server_site):
    text = (Path(__file__).parents[2] / "contracts" / "yellow.yaml").read_text()
    server_site.set(
        CONTRACTS_DIR=server_site.file(
            "yellow.yaml", text.replace("type: SMALLINT", "type: INT", 1)
        ).parent
    )

    assert "taxi db init" in server_site.taxi("load", "2024-01", status=1).stderr
    assert "ALTER COLUMN [passenger_count] INT" in server_site.taxi("db", "init", status=1).stderr


def test_retention_keeps_rejected_and_duplicate_rows(server_site):
    server_site.edit_contract({"landing_retention_days": 0})
    server_site.load("a.csv", ROWS)
    server_site.load("b.csv", trips(range(15, 30)))

    server_site.taxi("clean")

    kept = [
        server_site.count(t)
        for t in ("landing.YellowTripRaw", "staging.YellowTripClean", "staging.YellowTripRejected")
    ]
    assert kept == [8, 6, 2]
    server_site.taxi("verify")
    assert "no longer holds" in server_site.taxi("trace", 1_000_000_003).stdout
    server_site.taxi("unload", 1)
    assert server_site.hashes() == sorted(map(row_hash, trips(range(15, 30))))


def test_trip_gives_way_and_is_reversed_after_retention(server_site):
    server_site.edit_contract({"landing_retention_days": 0})
    server_site.load("sample.csv", trips(10))
    server_site.taxi("clean")

    server_site.load(OFFICIAL, [*trips(range(5, 20)), reversal(trip(1))])

    assert server_site.hashes() == sorted(map(row_hash, trips(20)))
    assert server_site.sql("SELECT trip_id FROM core.Trip WHERE is_reversed = 1") == [(10**9 + 2,)]
    server_site.taxi("verify")
    server_site.taxi("unload", 2)
    assert server_site.count("core.Trip WHERE batch_id = 1 AND is_reversed = 0") == 10
    server_site.taxi("verify")


def test_damaged_stage_file_and_lost_trips_are_found_and_repaired(server_site, database):
    server_site.load("a.csv", ROWS)
    (clean,) = server_site.data.glob("work/sqlserver/yellow/clean/*")
    clean.write_bytes(bytes(20) + clean.read_bytes()[20:])

    assert clean.name in server_site.taxi("verify", status=1).stdout
    assert "Problems: 0" in server_site.taxi("verify", "--repair").stdout
    assert server_site.count("core.Trip WHERE batch_id = 1") == 20

    database.execute("DELETE FROM core.Trip WHERE source_raw_id = 3")
    assert "`taxi verify --repair`" in server_site.taxi("verify", status=1).stdout
    server_site.taxi("verify", "--repair")
    assert server_site.hashes() == sorted(map(row_hash, trips(20)))


def test_key_can_be_taken_away_and_given_back(server_site):
    yellow = load_contracts()["yellow"]
    key = yellow.model_dump(mode="json", include={"primary_key", "primary_key_when_present"})
    server_site.load("a.csv", [*trips(5), trip(0)])

    for change, expected in (({name: [] for name in key}, 6), (key, 5)):
        server_site.edit_contract(change)
        server_site.taxi("reprocess", "--stale")

        assert server_site.count() == expected
        server_site.taxi("verify")


def test_setting_lands_only_rejected_text(server_site):
    server_site.set(LAND_REJECTED_ONLY="true")

    server_site.load("a.csv", ROWS)

    assert (server_site.count("landing.YellowTripRaw"), server_site.count()) == (2, 20)
    assert (
        server_site.one("SELECT fare_amount FROM staging.YellowTripRejected WHERE raw_id = 22")
        == "-6.5"
    )
    server_site.assert_reconciled()


def test_months_come_over_from_the_embedded_warehouse_without_a_download(
    server_site, database, cdn
):
    server_site.set(CONNECTION_STRING="")
    server_site.publish("2024-01", trips(20))
    server_site.taxi("load", "2024-01")
    server_site.load("many.csv", trips(range(15, 25)) + trips(5, "2024-02"))
    server_site.load("bad.csv", "nonsense")
    embedded, landed = server_site.hashes(), list(server_site.data.glob("landing/**/manifest.json"))
    server_site.set(CONNECTION_STRING=database.connection_string)

    server_site.taxi("db", "copy-embedded")
    server_site.taxi("db", "copy-embedded")

    assert (server_site.hashes(), len(server_site.batches()), len(cdn.requests)) == (embedded, 3, 4)
    assert len(list(server_site.data.glob("landing/**/manifest.json"))) == 2 * len(landed)
    assert "already loaded" in server_site.taxi("load", "2024-01").stdout


def test_one_data_folder_loads_a_database(server_site):
    server_site.load("a.csv", trips(3))
    server_site.set(DATA_DIR=server_site.root / "laptop")

    assert "another data folder" in server_site.taxi("load", "2024-01", status=1).stderr
    assert server_site.count() == 3
    server_site.taxi("db", "init", "--take-over")
    server_site.load("b.csv", trips(3, "2024-02"))


def test_swap_is_one_transaction_and_does_not_block_a_reader(server_site, database, monkeypatch):
    """January's new version drops a trip, which February's file has as a stray."""
    server_site.load(OFFICIAL, trips(10))
    server_site.load("yellow_tripdata_2024-02.csv", [*trips(5, "2024-02"), trip(0)])
    path, swap, seen = server_site.file(OFFICIAL, trips(range(1, 15))), SqlServerWarehouse.swap, []

    def state():
        with closing(database.server.connect()) as reader:
            reader.timeout = 30
            return [
                [tuple(row) for row in reader.execute(f"{query} ORDER BY batch_id")]
                for query in (
                    "SELECT batch_id, COUNT(*) FROM core.Trip GROUP BY batch_id",
                    "SELECT batch_id FROM ops.BatchControl WHERE is_current = 1",
                    "SELECT batch_id FROM staging.YellowTripClean WHERE is_duplicate = 1",
                )
            ]

    @contextmanager
    def failing_at_the_end(*arguments):
        with swap(*arguments):
            yield
            seen.append(state())
            raise TaxiError("The commit is never reached.")

    with monkeypatch.context() as patch:
        patch.setattr(SqlServerWarehouse, "swap", failing_at_the_end)
        server_site.taxi("load", path, status=1)

    assert [*seen, state()] == 2 * [[[(1, 10), (2, 5)], [(1,), (2,)], [(2,)]]]
    server_site.taxi("load", path)
    assert state() == [[(2, 6), (3, 14)], [(2,), (3,)], []]


@pytest.mark.parametrize("comes_back", [True, False])
def test_server_that_dies_in_the_swap(server_site, database, monkeypatch, comes_back):
    server_site.load(OFFICIAL, trips(10))
    path, call = server_site.file(OFFICIAL, trips(15)), SqlServerWarehouse._call

    with monkeypatch.context() as patch:

        def dying(warehouse, contract, procedure, **values):
            call(warehouse, contract, procedure, **values)
            if procedure == "load":
                ((session,),) = warehouse.ledger.select(sa.text("SELECT @@SPID"))
                database.execute(f"KILL {session}")
                if not comes_back:
                    for setting in (("Server", "127.0.0.1,1"), ("Timeout", "1")):
                        patch.setitem(warehouse.ledger.server.address.values, *setting)

        patch.setattr(SqlServerWarehouse, "_call", dying)
        said = server_site.taxi("load", path, status=1).stderr

    assert "core.Trip still has the old month, intact" in said
    assert server_site.count() == 10
    blamed = server_site.sql("SELECT step_name FROM ops.ExecutionError")
    assert blamed == [("LoadCore",)] * comes_back
    server_site.taxi("load")
    assert server_site.count() == 15


def test_columnstore_keeps_the_trips_and_loads_go_on(server_site, database):
    if "Babelfish" in server_site.one("SELECT @@VERSION"):
        pytest.skip("Babelfish has no columnstore")
    server_site.load(OFFICIAL, trips(10))
    try:
        server_site.taxi("db", "init", "--columnstore")
        server_site.taxi("db", "init", "--columnstore")
        server_site.taxi("db", "init")
        server_site.load("yellow_tripdata_2024-02.csv", [*trips(5, "2024-02"), trip(0)])
        server_site.load(OFFICIAL, trips(range(1, 15)))

        assert server_site.sql(
            "SELECT rows FROM sys.partitions WHERE object_id = OBJECT_ID('core.Trip') AND "
            "data_compression_desc = 'COLUMNSTORE' AND rows > 0 ORDER BY partition_number"
        ) == [(14,), (6,)]
        server_site.taxi("verify")
    finally:
        database.close()
