"""Core: the trips of a month, each once, computed whole from the current batches."""
