"""The TLC's files: over HTTP, or from a folder or a bucket that mirrors them."""
