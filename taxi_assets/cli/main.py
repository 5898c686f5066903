"""The entry point: the list of commands, and how errors end them."""

import errno
import io
import os
import re
import sys

import click

from taxi_assets.cli import (
    accept,
    db,
    dbt,
    export,
    load,
    quarantine,
    query,
    removal,
    reprocess,
    status,
    ui,
    verify,
    versions,
)
from taxi_assets.cli.commands import StrictGroup
from taxi_assets.cli.output import error
from taxi_assets.errors import TaxiError, WrongCall, first_line
from taxi_assets.runtime.ctrl_c import unwrapping_ctrl_c, watch_for_ctrl_c
from taxi_assets.runtime.machine import spare_the_collector
from taxi_assets.warehouse.sqlserver.kept_servers import keeping_servers

# By name, since `taxi --help` should import none of them.
_STORES = ("_duckdb", "duckdb", "sqlalchemy", "sqlite3")


class _Commands(StrictGroup):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> object:
        try:
            with keeping_servers(), unwrapping_ctrl_c():
                return super().invoke(ctx)
        except WrongCall as problem:
            raise click.UsageError(str(problem)) from None
        except TaxiError as problem:
            error(str(problem))
        except OSError as problem:
            if problem.errno == errno.EPIPE:
                raise  # `| head`; Click ends quietly
            error(f"{first_line(problem)}. Mend that, then run the command again.")
        except Exception as problem:
            if type(problem).__module__.partition(".")[0] not in _STORES:
                raise
            said = first_line(problem)
            is_a_denial = re.search(r"(?i)read-?only|permission denied", said)
            step = (
                "Check the data folder's permissions, and that its disk has room"
                if is_a_denial
                else "If a disk is full, make room"
            )
            error(f"{said}. {step}; then run the command again.")
        except KeyboardInterrupt:
            error("Stopped. Nothing is half loaded; run the command again to go on.")
            sys.exit(130)
        sys.exit(1)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="taxi-assets")
def taxi() -> None:
    """Load New York taxi trip records into a warehouse, with an audit trail for every row.

    \b
    Try:  taxi demo           synthetic months, offline
          taxi load 2024-01   a real month from the TLC

    Settings come from TAXIPIPELINE_* variables, or from .env and .env.local in this folder.
    Exit status: 0 when all went well, 1 when anything failed, 2 for a wrong call.
    """


for command in (
    load.load,
    status.status,
    query.sql,
    ui.ui,
    load.demo,
    export.report,
    export.export,
    query.trace,
    reprocess.reprocess,
    removal.unload,
    versions.diff,
    versions.rollback,
    accept.accept,
    quarantine.quarantine,
    removal.clean,
    verify.verify,
    verify.doctor,
    dbt.dbt_sources,
    db.db,
):
    taxi.add_command(command)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy only sorts here
    spare_the_collector()
    watch_for_ctrl_c()
    taxi(prog_name="taxi")


if __name__ == "__main__":
    main()
