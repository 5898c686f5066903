"""Launching Dagster runs from the command or from Python, and reporting what they did."""
