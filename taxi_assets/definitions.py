"""What `dagster dev`, `dg` and `taxi ui` load."""

import dagster as dg

from taxi_assets.defs.build import build_defs

# Any executor works. With this one, a run from an asset's page needs no process for each step.
defs = dg.Definitions.merge(build_defs(), dg.Definitions(executor=dg.in_process_executor))
