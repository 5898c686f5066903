"""A *contract* is a YAML file that describes a fleet's columns and rules, or a source of rows."""
