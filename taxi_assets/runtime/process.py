"""A shortcut for a process that is ours alone: the command's own, or one of its workers."""

import atexit
import gc


def spare_the_collector() -> None:
    """Never call this in a step or in `taxi_assets.load`, which run in other people's processes.

    Nearly all of the objects are Dagster's and SQLAlchemy's, and last until the exit. Python would
    search them for cycles hundreds of times, and then free them one by one, for a second in all.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
