"""What keeps an installation running around its loads: watching, alerts, checks and upkeep."""
