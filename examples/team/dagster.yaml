# A team's instance, with its history in PostgreSQL. It needs the package dagster-postgres.
storage:
  postgres:
    postgres_url:
      env: DAGSTER_POSTGRES_URL # postgresql+psycopg2://user:password@host/database

# A load takes up to 1.8 GB. One slot stays free of backfills, for the sensors' runs.
concurrency:
  pools:
    default_limit: 1
  runs:
    max_concurrent_runs: 3
    tag_concurrency_limits: [{key: dagster/backfill, limit: 2}]

# A run starts again if its process died, but not if a step failed with a reason.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

telemetry:
  enabled: false
