"""`taxi ui`."""

import os
import signal
import socket
import subprocess
import sys

import click

from taxi_assets.cli.options import contract_for, demo_option, settings_for
from taxi_assets.cli.output import note
from taxi_assets.errors import TaxiError


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", default=3000, show_default=True, type=click.IntRange(1, 65535), help="The port."
)
@demo_option
def ui(host: str, port: int, demo: bool) -> None:
    """Start the Dagster UI, with its sensors and schedules. Ctrl-C stops it."""
    from taxi_assets.runs.dagster_home import dagster_home
    from taxi_assets.settings import PREFIX, pinned
    from taxi_assets.storage.files import shipped

    settings = settings_for(demo)
    contract_for(settings, None)  # a mistake in a contract reads better here than in the UI's log
    try:
        socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ).close()
    except OSError as error:
        raise TaxiError(
            f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. Choose "
            "another --port."
        ) from None
    if host not in ("127.0.0.1", "localhost", "::1"):
        note("warning: the UI has no login. Anyone who can reach it can start and stop loads.")
    settings.inbox.mkdir(parents=True, exist_ok=True)
    home = dagster_home(settings)
    if home != settings.dagster_home:
        note(f"warning: this starts a daemon on DAGSTER_HOME, {home}, which must have no other.")
    environment = os.environ | {
        "DAGSTER_HOME": str(home),
        f"{PREFIX}DATA_DIR": str(settings.data_dir),
    }
    environment |= pinned(environment)
    # Dagster suggests `dg dev`, which is not among our dependencies, and warns of its own calls.
    ignored = ["ignore:Function `dev_command`", "ignore:Parameter `owners`"]
    environment["PYTHONWARNINGS"] = ",".join(
        [*ignored, os.environ.get("PYTHONWARNINGS", "")]
    ).strip(",")
    command = [sys.executable, "-m", "dagster", "dev", "-w", str(shipped("workspace.yaml"))]
    command += ["--host", host, "--port", str(port)]
    note(f"Starting the Dagster UI on http://{host}:{port}")
    if os.name == "posix":
        # A background job starts with Ctrl-C ignored, and Dagster would then ignore SIGTERM too.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.execve(sys.executable, command, environment)  # signals then go straight to Dagster
    sys.exit(subprocess.call(command, env=environment))
