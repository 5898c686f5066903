"""Reporting how far a long DuckDB query has come."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from taxi_assets import sql
from taxi_assets.runtime.reporter import Reporter, Stopped

_SECONDS_BETWEEN_LOOKS = 1


@contextmanager
def query_progress(db: sql.Duck, reporter: Reporter, what: str) -> Iterator[None]:
    """A query that ends within a second reports nothing."""
    done = threading.Event()

    def watch() -> None:
        if done.wait(_SECONDS_BETWEEN_LOOKS):
            return
        shown = 0
        with suppress(Stopped), reporter.progress(what, 100, "%") as advance:
            while True:
                percent = max(shown, int(db.query_progress()))
                advance(percent - shown)
                shown = percent
                if done.wait(_SECONDS_BETWEEN_LOOKS):
                    return

    db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
