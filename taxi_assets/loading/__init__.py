"""The work of a load, from a file that arrives to a month in core."""
