"""Progress on stderr: bars on a terminal, and plain lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from taxi_assets.cli.output import printable
from taxi_assets.reporter import Reporter


class TerminalReporter(Reporter):
    def info(self, message: str) -> None:
        tqdm.write(printable(message), file=sys.stderr)

    def warn(self, message: str) -> None:
        self.info(f"warning: {message}")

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
