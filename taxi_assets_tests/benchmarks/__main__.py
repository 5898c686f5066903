"""Run the benchmarks and print a Markdown table. See docs/reference/performance.md."""

import argparse
import tempfile
from pathlib import Path

from taxi_assets_tests.benchmarks import (
    budget,
    figures,
    files,
    fleets,
    history,
    lakehouse,
    layouts,
    server,
    small_files,
    sources,
    ui,
)
from taxi_assets_tests.benchmarks.harness import Bench

EMBEDDED = (
    files.month,
    budget.budget,
    files.python_api,
    files.year,
    files.large,
    files.sizes,
    files.csv,
    files.large_csv,
    layouts.layouts,
    layouts.export,
    layouts.pieces,
    layouts.overlap,
    layouts.republished,
    layouts.changes,
    small_files.spread,
    small_files.inbox,
    fleets.fhvhv,
    figures.zones,
    figures.exports,
    history.history,
    lakehouse.long_log,
    lakehouse.lakehouse,
    ui.ui,
    ui.backfill,
    sources.database,
    sources.api,
    sources.stream,
    sources.xml,
)
CASES = {
    case.__name__: case
    for case in (*EMBEDDED, server.server_month, server.server_replace, server.server_year)
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "cases",
    nargs="*",
    metavar="CASE",
    help=(f"any of: {' '.join(CASES)}; the last three only if named"),
)
parser.add_argument("--baselines", type=Path, default=Path("../shared/bench"))
parser.add_argument("--folder", type=Path, help="keeps the generated months between runs")
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as temporary:
    folder = (arguments.folder or Path(temporary)).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.baselines.resolve(), folder, arguments.seed, arguments.repeats)
    print("| Work | Ours | Other | Ratio | Target | Our peak memory |\n|---|--:|--:|--:|--:|--:|")
    for name in arguments.cases or [case.__name__ for case in EMBEDDED]:
        CASES[name](bench)
