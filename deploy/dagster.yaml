# The Dagster instance of both Compose files. The dagster.yaml in the project's root explains these settings.
storage:
  postgres:
    postgres_db:
      scheme: postgresql+psycopg2 # SQLAlchemy would choose psycopg 3, which Dagster cannot use
      hostname: {env: POSTGRES_HOST}
      port: {env: POSTGRES_PORT}
      username: {env: POSTGRES_USER}
      password: {env: POSTGRES_PASSWORD}
      db_name: {env: POSTGRES_DB}

run_queue:
  max_concurrent_runs: 3
  tag_concurrency_limits: [{key: dagster/backfill, limit: 2}]
  dequeue_interval_seconds: 1

run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

run_monitoring:
  enabled: true
  start_timeout_seconds: 300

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
