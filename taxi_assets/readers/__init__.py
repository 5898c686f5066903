"""Reading files: their formats, their headers, and how they spell their values."""
