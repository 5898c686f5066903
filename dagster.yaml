# Keeps history under TAXIPIPELINE_DATA_DIR, so `dagster dev`, `taxi ui` and `taxi load` share it.
instance_class:
  module: taxi_assets.defs.instance
  class: TaxiInstance

telemetry:
  enabled: false
nux:
  enabled: false

# A run starts again if its process died or the warehouse could not be opened, but not if a step
# failed with a reason.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

# A slow source must not hold up the other sensors.
sensors:
  use_threads: true
  num_workers: 4

retention:
  sensor:
    purge_after_days: {skipped: 7, failure: 30, success: -1}

# The number of runs at once follows the machine's cores and memory. To choose it yourself:
# concurrency:
#   runs:
#     max_concurrent_runs: 3
#     tag_concurrency_limits: [{key: dagster/backfill, limit: 2}]
