# Keeps history under TAXIPIPELINE_DATA_DIR, so `dagster dev`, `taxi ui` and `taxi load` share it.
instance_class:
  module: taxi_assets.defs.instance
  class: TaxiInstance

telemetry:
  enabled: false
nux:
  enabled: false

# A run whose process died starts again. One that failed with a reason does not.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

retention:
  sensor:
    purge_after_days: {skipped: 7, failure: 30, success: -1}

# The number of runs at once follows the machine's cores and memory. To choose it yourself:
# run_queue:
#   max_concurrent_runs: 2
