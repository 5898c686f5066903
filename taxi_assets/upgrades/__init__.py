"""All that knows an earlier stored format."""
