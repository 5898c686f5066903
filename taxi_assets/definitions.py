"""What `dagster dev` and `taxi ui` load."""

import warnings

from taxi_assets.defs.build import build_defs
from taxi_assets.settings import load_settings

# Dagster sets this off itself, when it resolves a sensor's jobs.
warnings.filterwarnings("ignore", "Parameter `owners` of initializer `SensorDefinition")

defs = build_defs(load_settings())
