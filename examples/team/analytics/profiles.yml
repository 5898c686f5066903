# Dagster runs dbt in a copy of this folder, so the paths must be absolute.
analytics:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: "{{ env_var('TAXIPIPELINE_DATA_DIR') }}/../analytics.duckdb"
      attach:
        - path: "{{ env_var('TAXIPIPELINE_DATA_DIR') }}/warehouse/taxi.duckdb"
          alias: taxi
          read_only: true
