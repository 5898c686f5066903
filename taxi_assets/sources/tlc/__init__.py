"""The TLC's files: over HTTP, or from a folder that mirrors them."""
