"""The stages of a load, in order: intake, landing, staging, core and marts.

Each reads the ledger and what the stage before it stored, so each can run in a process of its own.
"""
