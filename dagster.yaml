# Keeps history under TAXIPIPELINE_DATA_DIR, so `dagster dev`, `taxi ui` and `taxi load` share it.
instance_class:
  module: taxi_assets.defs.instance
  class: TaxiInstance

telemetry:
  enabled: false
nux:
  enabled: false

run_queue:
  dequeue_interval_seconds: 1
  max_concurrent_runs: 4
