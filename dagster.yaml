# `dagster dev` reads this file in the project's root. `taxi` copies it into the data folder, with
# that folder's path and with as many runs at once as the machine can carry.

# The history that `taxi load` and the UI share. One file for all events makes each run quicker.
run_storage:
  module: dagster.core.storage.runs
  class: SqliteRunStorage
  config: &history
    base_dir: data/dagster/history
event_log_storage:
  module: dagster.core.storage.event_log
  class: ConsolidatedSqliteEventLogStorage
  config: *history
schedule_storage:
  module: dagster.core.storage.schedules
  class: SqliteScheduleStorage
  config: *history

# One more than backfills may take, so that the monthly run never waits for them.
run_queue:
  max_concurrent_runs: 3
  tag_concurrency_limits: [{key: dagster/backfill, limit: 2}]
  dequeue_interval_seconds: 1

# A run starts again if its process died, but not if a step failed with a reason.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

# Fails a run that never starts. The sensor `watchdog` sees to those that die later.
run_monitoring:
  enabled: true
  start_timeout_seconds: 300

# A slow source must not hold up the other sensors.
sensors:
  use_threads: true
  num_workers: 4

retention:
  sensor:
    purge_after_days: {skipped: 7, failure: 30, success: -1}

telemetry:
  enabled: false
nux:
  enabled: false
