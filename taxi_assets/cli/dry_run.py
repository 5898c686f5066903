"""`taxi load --dry-run`: what would be read and downloaded."""

from collections.abc import Sequence
from contextlib import closing

from taxi_assets.cli.launching import TerminalReporter
from taxi_assets.cli.output import say, say_table
from taxi_assets.contracts.model import Contract
from taxi_assets.runs.targets import Target
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.connect import open_tlc
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.stages.intake.from_inbox import waiting_in_inbox
from taxi_assets.stages.intake.from_tlc import is_wanted_again, last_version
from taxi_assets.warehouse.connect import open_ledger


def describe_targets(
    settings: Settings, contract: Contract, targets: Sequence[Target], options: Options
) -> None:
    tlc = open_tlc(settings, TerminalReporter())
    rows: list[tuple[str, str, int | None]] = []
    with closing(open_ledger(settings)) as ledger:
        for target in targets or [one.path for one in waiting_in_inbox(ledger, settings)]:
            if not isinstance(target, str):
                rows.append((target.name, "read" if target.exists() else "missing", None))
            elif found := tlc.look(contract, target, one_of_many=True):
                known = last_version(ledger, contract.fleet, target)
                if (
                    known
                    and found.version
                    and known[0].etag == found.version
                    and not is_wanted_again(*known, options)
                ):
                    action = "unchanged since it failed" if known[1].failure else "already loaded"
                    rows.append((target, action, None))
                else:
                    rows.append((target, "download", found.size or 0))
            else:
                rows.append((target, "not on offer", None))
    say_table(["what", "action", "bytes"], rows)
    sizes = [size for _, _, size in rows if size is not None]
    say(
        f"\nTo download: {len(sizes)} of {len(rows)}, {sum(sizes) / 1e6:,.1f} MB. Nothing "
        "was loaded."
    )
