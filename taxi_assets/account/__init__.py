"""The one account of each month's state, for the command, Dagster, the alerts and the report."""
