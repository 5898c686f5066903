"""Progress on stderr: bars on a terminal, and plain lines in a log."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from taxi_assets.cli.output import printable
from taxi_assets.runtime.reporter import Reporter


class TerminalReporter(Reporter):
    def __init__(self) -> None:
        super().__init__(logging.Logger("no log until a run gives its own", logging.CRITICAL))

    def info(self, message: str) -> None:
        super().info(message)
        tqdm.write(printable(message), file=sys.stderr)

    def warn(self, message: str) -> None:
        super().warn(message)
        tqdm.write(printable(f"warning: {message}"), file=sys.stderr)

    @contextmanager
    def progress(self, what: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            with super().progress(what, total, unit) as advance:
                yield advance
            return
        with tqdm(
            desc=printable(what), total=total, unit=unit, unit_scale=unit != "%", leave=False
        ) as bar:

            def move(amount: int) -> None:
                self.pause()
                bar.update(amount)

            yield move
