"""What a command that only reads does without a data folder. It never creates one."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from taxi_assets.cli.options import settings_for
from taxi_assets.cli.output import note
from taxi_assets.errors import TaxiError

if TYPE_CHECKING:
    from taxi_assets.settings import Settings


def settings_to_read(demo: bool, *, only_warn: bool = False) -> "Settings":
    """A mistyped folder would look like a warehouse with no trouble. A server needs none."""
    settings = settings_for(demo)
    if settings.ledger_kind == "sqlite" and not settings.data_dir.exists():
        if not only_warn:
            raise _no_folder(settings)
        note(f"warning: {_no_folder(settings)}")
    return settings


def with_scratch(settings: "Settings") -> "Settings":
    """For reading stored files. With object storage a temporary folder serves for scratch."""
    if settings.data_dir.exists():
        return settings
    if not settings.storage_url:
        raise _no_folder(settings)
    folder = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    return settings.model_copy(update={"data_dir": Path(folder)})


def _no_folder(settings: "Settings") -> TaxiError:
    return TaxiError(
        f"There is no data folder {settings.data_dir}. The first load creates it; if the data is "
        "elsewhere, set TAXIPIPELINE_DATA_DIR."
    )
