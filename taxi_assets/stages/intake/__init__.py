"""Intake: the bytes of a file go to Bronze or to quarantine, and its fleet and months are found."""
