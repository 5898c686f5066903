"""A Dagster pipeline for New York taxi trip records."""
