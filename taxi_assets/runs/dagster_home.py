"""The folder that holds Dagster's history and its settings."""

import json
from pathlib import Path

import yaml

from taxi_assets.contracts.source import from_environment
from taxi_assets.errors import TaxiError
from taxi_assets.runtime.machine import months_side_by_side
from taxi_assets.settings import Settings
from taxi_assets.storage.files import replacing, shipped
from taxi_assets.upgrades.traces import upgraded_dagster_yaml

_OURS = "# Written anew at each start. Delete this line to keep your own edits.\n"
_STORAGES = ("run_storage", "event_log_storage", "schedule_storage")


def dagster_home(settings: Settings) -> Path:
    """DAGSTER_HOME if it is set, and else the data folder's own. The demo always has its own."""
    named = None if settings.is_demo else from_environment("DAGSTER_HOME")
    home = Path(named).expanduser().resolve() if named else settings.dagster_home
    if home == settings.dagster_home:
        _write_config(settings)
    elif not home.is_dir():
        raise TaxiError(f"DAGSTER_HOME is {home}, which is not a folder. Correct it, or unset it.")
    return home


def storage_config(history: Path) -> dict[str, object]:
    """The part of dagster.yaml that keeps the history in a folder."""
    config = yaml.safe_load(shipped("dagster.yaml").read_bytes())
    return {name: config[name] | {"config": {"base_dir": str(history)}} for name in _STORAGES}


def _write_config(settings: Settings) -> None:
    target, history = settings.dagster_home / "dagster.yaml", settings.dagster_home / "history"
    present = target.read_text("utf-8") if target.exists() else _OURS
    if present.startswith(_OURS):
        at_once = months_side_by_side(settings)
        wanted = _OURS + (
            shipped("dagster.yaml")
            .read_text("utf-8")
            .replace("max_concurrent_runs: 3", f"max_concurrent_runs: {at_once + 1}")
            .replace("limit: 2}", f"limit: {at_once}}}")
            .replace("data/dagster/history", json.dumps(str(history), ensure_ascii=False))
        )
    else:
        wanted = upgraded_dagster_yaml(present, storage_config(history))
    if wanted != present:
        with replacing(target) as partial:
            partial.write_text(wanted, "utf-8")
