"""The Dagster instance that `dagster.yaml` names: the usual one, kept in the data folder."""

from collections.abc import Mapping
from typing import Any

import dagster as dg
from dagster._core.instance.ref import InstanceRef

from taxi_assets.settings import load_settings


class TaxiInstance(dg.DagsterInstance):
    @classmethod
    def config_schema(cls) -> Mapping[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, Any]:
        # Without DAGSTER_HOME, `dagster dev` offers a folder that it deletes on exit.
        in_use = load_settings().dagster_home if ".tmp_dagster_home_" in base_dir else base_dir
        return InstanceRef.config_defaults(str(in_use))
