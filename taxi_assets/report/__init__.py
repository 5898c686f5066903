"""The quality report: one HTML page that needs no network."""
