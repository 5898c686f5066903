"""What `dagster dev` and `taxi ui` load."""

import gc
import warnings

from taxi_assets.defs.build import build_defs
from taxi_assets.settings import load_settings

# Each run loads these anew, and collecting among objects that all stay only slows its start.
gc.freeze()
# Dagster sets this off itself, when it resolves a sensor's jobs.
warnings.filterwarnings("ignore", "Parameter `owners` of initializer `SensorDefinition")

defs = build_defs(load_settings())
