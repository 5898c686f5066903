"""The `taxi` command. Modules import their heavy dependencies only once a command runs."""
