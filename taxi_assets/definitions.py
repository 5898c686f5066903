"""What `dagster dev` and `taxi ui` load."""

from taxi_assets.defs.build import build_defs
from taxi_assets.settings import load_settings

defs = build_defs(load_settings())
