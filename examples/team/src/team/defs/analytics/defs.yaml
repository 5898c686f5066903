type: dagster_dbt.DbtProjectComponent

template_vars_module: .template_vars

attributes:
  project: "{{ context.project_root }}/analytics"
  cli_args:
    - build
    - --vars:
        month: "{{ partition_key }}"
  op:
    pool: analytics # one at a time, since DuckDB lets only one process write its file

post_processing:
  assets:
    - target: "key:trips_by_borough"
      attributes:
        group_name: reports
        partitions_def: "{{ months }}"
        automation_condition: "{{ month_changed }}"
