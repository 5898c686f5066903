"""A Dagster pipeline for New York taxi trip records. See docs/reference/python.md.

These names are imported on first use, so that `taxi --help` need not wait for Dagster.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taxi_assets.defs.build import build_defs, monthly_partitions
    from taxi_assets.defs.component import TaxiComponent
    from taxi_assets.defs.resources import TaxiTlc, TaxiWarehouse
    from taxi_assets.defs.shared_marts import month_changed
    from taxi_assets.errors import TaxiError
    from taxi_assets.operations.reading import connect
    from taxi_assets.runs.api import LoadFailed, load

__all__ = [
    "LoadFailed",
    "TaxiComponent",
    "TaxiError",
    "TaxiTlc",
    "TaxiWarehouse",
    "build_defs",
    "connect",
    "load",
    "month_changed",
    "monthly_partitions",
]

_MODULES = {
    **dict.fromkeys(("build_defs", "monthly_partitions"), "defs.build"),
    **dict.fromkeys(("TaxiTlc", "TaxiWarehouse"), "defs.resources"),
    "TaxiComponent": "defs.component",
    "month_changed": "defs.shared_marts",
    "TaxiError": "errors",
    **dict.fromkeys(("load", "LoadFailed"), "runs.api"),
    "connect": "operations.reading",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    """`dg` looks for components among these."""
    return [*globals(), *__all__]
