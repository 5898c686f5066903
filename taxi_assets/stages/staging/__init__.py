"""Staging: each row is typed and judged, and is kept as clean or as rejected."""
