"""Where the four tables live."""
