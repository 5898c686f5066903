"""Assets, checks, jobs, sensors and resources: wiring only. No package below imports Dagster."""
