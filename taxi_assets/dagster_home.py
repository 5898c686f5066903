"""The folder that holds Dagster's history and its settings."""

from pathlib import Path

from taxi_assets.files import replacing, shipped
from taxi_assets.settings import Settings

_OURS = "# Written anew at each start. Delete this line to keep your own edits.\n"


def prepare_dagster_home(settings: Settings) -> Path:
    target = settings.dagster_home / "dagster.yaml"
    wanted = _OURS + shipped("dagster.yaml").read_text("utf-8")
    present = target.read_text("utf-8") if target.exists() else _OURS
    if present != wanted and present.startswith(_OURS):
        with replacing(target) as partial:
            partial.write_text(wanted, "utf-8")
    return target.parent
