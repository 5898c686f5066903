"""Intake inspects a file, and finds its fleet and months.

A file that passes is kept unchanged in *Bronze*, the archive. One that fails goes to quarantine.
"""
