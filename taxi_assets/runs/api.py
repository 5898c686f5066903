"""`taxi_assets.load`."""

from pathlib import Path
from typing import Literal

from taxi_assets.contracts.catalog import contract_of, default_fleet
from taxi_assets.errors import TaxiError
from taxi_assets.runs.loading import Loading
from taxi_assets.runs.results import LoadResult
from taxi_assets.runs.targets import find_targets, runs_for
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import load_settings
from taxi_assets.stages.intake.arrival import Options
from taxi_assets.upgrades import upgraded
from taxi_assets.warehouse.sqlserver.kept_servers import keeping_servers


class LoadFailed(TaxiError):
    """Something was not loaded. `result` says what, and what was."""

    def __init__(self, result: LoadResult) -> None:
        super().__init__("\n".join(result.errors))
        self.result = result


def load(
    *targets: str | Path,
    fleet: str | None = None,
    force: bool = False,
    add: bool = False,
    replace: int | None = None,
    times: Literal["local", "utc"] | None = None,
    max_rows: int | None = None,
    data_dir: str | Path | None = None,
    workers: int = 1,
) -> LoadResult:
    """Do what `taxi load` does with the same files, months or ranges; with none, load the inbox.

    Raises a TaxiError if anything was not loaded, once the rest has been. With more than one
    worker, months load in new processes, so a script needs `if __name__ == "__main__"`.
    """
    options = Options.asked(force=force, add=add, replace=replace, times=times, max_rows=max_rows)
    settings = upgraded(load_settings(demo=False, **{"data_dir": data_dir} if data_dir else {}))
    contract, reporter = (
        contract_of(fleet or default_fleet(settings.chosen_fleets), settings.contracts_dir),
        Reporter(),
    )
    wanted = find_targets(settings, contract, [str(target) for target in targets], reporter)
    loading = Loading(settings, reporter, workers)
    with keeping_servers():
        loading.launch(runs_for(settings, contract, fleet, wanted, options))
        result = loading.result()
    if result.errors:
        raise LoadFailed(result)
    return result
