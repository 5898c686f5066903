"""The zones' shapes, and finding the zone of a point. Its libraries are slow to import."""
