"""How much a file must show before a guess about all of its rows may rest on it."""

LEAST_ROWS = 2  # one row may be a typo
_NOISE = 0.01


def is_noise(rows: int, among: int) -> bool:
    """Whether these few rows may be mistakes, beside so many that say otherwise."""
    return rows < LEAST_ROWS or rows <= _NOISE * among
