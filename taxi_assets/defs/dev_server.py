"""`dagster dev` for `taxi ui`, always stoppable and without two warnings that do not apply."""

import logging
import signal
import warnings

from dagster._cli import main

if __name__ == "__main__":
    # A background job starts with Ctrl-C ignored, and Dagster would then ignore SIGTERM as well.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Its successor, `dg dev`, needs an older Dagster.
    warnings.filterwarnings("ignore", "Function `dev_command` is superseded")
    # The project's dagster.yaml is in use all the same: as its copy in the data folder.
    logging.getLogger("dagster").addFilter(
        lambda record: "(dagster.yaml) in the current folder" not in record.getMessage()
    )
    main()  # type: ignore[no-untyped-call]
