"""Writers that hold no lock of their own must neither fail nor undo each other."""

import threading
from concurrent.futures import ThreadPoolExecutor

from taxi_assets.errors import TaxiError
from taxi_assets.ledger.records import Stage, StageOutput
from taxi_assets.ledger.states import BatchState, FileState
from taxi_assets_tests.trips import trips


def overlapping(site, first, second):
    """`second` begins while the transaction of `first` is open. Returns its error, if any."""
    with site.ledger() as ledger, ThreadPoolExecutor(1) as thread:
        has_ended = threading.Event()
        with ledger.transaction():
            first(ledger)
            thread.submit(ledger.core_months).result()  # a new connection is slow at first
            later = thread.submit(second, ledger)
            later.add_done_callback(lambda _: has_ended.set())
            has_ended.wait(0.3)  # long enough for it to read, and then to wait for its write
        return later.exception(60)


def test_two_updates_of_a_month_both_count(any_site):
    any_site.load("a.csv", trips(3))

    error = overlapping(
        any_site,
        lambda ledger: ledger.update_core_month("yellow", "2024-01", mart_version=None),
        lambda ledger: ledger.update_core_month("yellow", "2024-01", reported_version="told"),
    )

    with any_site.ledger() as ledger:
        (month,) = ledger.core_months()
    assert (error, month.trips, month.mart_version, month.reported_version) == (
        None,
        3,
        None,
        "told",
    )


def test_first_output_of_a_stage_can_be_written_twice(any_site):
    any_site.load("junk.csv", "nonsense")
    batch = any_site.batch(1)

    error = overlapping(
        any_site,
        lambda ledger: ledger.set_output(batch, Stage.STAGING, StageOutput([], {"by": 1})),
        lambda ledger: ledger.set_output(batch, Stage.STAGING, StageOutput([], {"by": 2})),
    )

    with any_site.ledger() as ledger:
        assert (error, ledger.output(batch, Stage.STAGING).facts) == (None, {"by": 2})


def test_move_is_judged_by_the_state_that_the_other_left(any_site):
    any_site.load("a.csv", trips(3))
    batch, (file,) = any_site.batch(1), any_site.imports()

    of_batch = overlapping(
        any_site,
        lambda ledger: ledger.move_batch(batch, BatchState.REPLACED),
        lambda ledger: ledger.move_batch(batch, BatchState.UNLOADING),
    )
    of_file = overlapping(
        any_site,
        lambda ledger: ledger.move_file(file, FileState.REPROCESS_REQUESTED),
        lambda ledger: ledger.move_file(file, warning_count=7),
    )

    assert isinstance(of_batch, TaxiError)
    assert any_site.batch(1).state == BatchState.REPLACED
    (file,) = any_site.imports()
    assert (of_file, file.landing_status, file.warning_count) == (None, "REPROCESS_REQUESTED", 7)
