"""Everything Dagster sees. Nothing below this package imports Dagster."""
