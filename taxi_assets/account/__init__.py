"""Works out each month's state, which the command, Dagster, alerts and the report all show."""
