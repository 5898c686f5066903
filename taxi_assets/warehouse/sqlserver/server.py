"""The connection to SQL Server, and its errors in words that say what to do."""

import os
import re
import struct
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from taxi_assets.errors import TaxiError, first_line
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.warehouse.sqlserver.connection_string import (
    AUTHORITIES,
    ENTRA_DEFAULT,
    PUBLIC_CLOUD,
    ConnectionString,
)

_INSTALL_DRIVER = (
    "Install Microsoft's ODBC Driver 18 for SQL Server (on Linux and macOS it brings unixODBC)."
)
_RETRIES = 3
# Attributes of an ODBC connection that its string cannot carry.
_PACKET_SIZE, _ACCESS_TOKEN = 112, 1256
_WAKING = 40613  # what a paused serverless database answers until it has resumed
_AGAIN = "Run the command again; nothing is half loaded."
_MORE_TIME = "Run the command again, or raise TAXIPIPELINE_BULK_COPY_TIMEOUT_SECONDS."
# The first that matches an error's text gives its kind and its remedy.
_REMEDIES = [
    ("driver", r"IM002|Can't open lib", _INSTALL_DRIVER),
    (
        "tls",
        r"certificate|SSL Provider: \[error|Encryption not supported",
        "Trust the server's certificate on this machine or, on a network that you trust, add "
        "TrustServerCertificate=True to the connection string.",
    ),
    (
        "space",
        r"\(40544\)",
        "Raise the Azure SQL database's maximum size, or free room with `taxi clean`. Then run the "
        "command again.",
    ),
    (
        "space",
        r"\((3958|3959|9002|40551|40552)\)",
        "Give the log and tempdb the room that one swap needs (docs/reference/sqlserver.md), or "
        "free the log with a backup. Then run the command again.",
    ),
    (
        "database",
        r"\(4060\)|\(911\)|database \S+ does not exist",
        "Check its name. Then run `taxi db init`, or have a DBA give this login a user there.",
    ),
    (
        "login",
        r"28000|\(18456\)|Login failed",
        "Check the user and password in the connection string.",
    ),
    (
        "setting",
        r"Invalid value specified for connection string attribute",
        "Correct that setting in the connection string, or install a newer ODBC driver.",
    ),
    (
        "network",
        r"08001|Login timeout",
        "Check the server's name and port, and that it is running.",
    ),
    # After a timeout, the driver gives the connection up if the statement is slow to stop.
    ("timeout", r"failed to respond to a command cancellation", _MORE_TIME),
    (
        "passing",
        r"08S01|08003|40001|\((1205|596|10928|10929|40197|40501|40613|49918|49919|49920)\)|"
        r"[Cc]onnection (closed|reset|is closed)|Broken pipe|IO error|\(os error \d+\)",
        _AGAIN,
    ),
    ("timeout", r"HYT00|[Tt]imeout", _MORE_TIME),
    ("permission", r"permission", "`taxi db script` prints the grants that a DBA can give."),
    (
        "space",
        r"\((1101|1105|1827)\)",
        "Give the database or tempdb more room (SQL Server Express stops at 10 GB), and run the "
        "command again.",
    ),
    ("level", r"(?i)'STRING_SPLIT'", "Raise the database's compatibility level to 130 or more."),
]


class ServerError(TaxiError):
    def __init__(self, said: str, remedy: str, kind: str, number: int | None = None) -> None:
        super().__init__(f"{said}. {remedy}".strip())
        self.said = said
        self.remedy = remedy
        self.kind = kind
        self.number = number

    def with_outcome(self, outcome: str) -> "ServerError":
        return ServerError(f"{self.said}. {outcome}", self.remedy, self.kind, self.number)

    @property
    def may_pass(self) -> bool:
        return self.kind in ("passing", "network")


class Server:
    def __init__(self, settings: Settings) -> None:
        assert settings.connection_string
        self.address = ConnectionString.parse(settings.connection_string.get_secret_value())
        if settings.storage_url:  # a session that came back unnoticed would not have its locks
            self.address.values["ConnectRetryCount"] = "0"
        self.timeout = settings.bulk_copy_timeout_seconds
        self.rows_in_a_commit = settings.bulk_copy_batch_size
        self._backoff_seconds = settings.http_backoff_seconds
        self.bulk_copy_works: bool | None = None  # until it has been tried
        self._engine: sa.Engine | None = None

    def driver(self) -> str | None:
        """The one that the string names, or else the newest of Microsoft's."""
        drivers = odbc().drivers()
        if {"Driver", "DSN"} & self.address.values.keys():
            return self.address.values.get("Driver")
        installed = [
            name for name in drivers if re.fullmatch(r"ODBC Driver \d+ for SQL Server", name)
        ]
        if not installed:
            raise ServerError(
                "No ODBC driver for SQL Server is installed", _INSTALL_DRIVER, "driver"
            )
        return str(max(installed))

    def connect(self, *, autocommit: bool = False, **changes: str) -> Any:
        settings: dict[str, str | None] = {"Driver": self.driver(), "PacketSize": None}
        attributes: dict[int, object] = {}
        if self.address.packet_size:
            attributes[_PACKET_SIZE] = self.address.packet_size
        if self.address.values.get("Authentication") == ENTRA_DEFAULT:
            settings |= dict.fromkeys(("Authentication", "UID", "PWD", "Trusted_Connection"))
            attributes[_ACCESS_TOKEN] = self._access_token()
        deadline = time.monotonic() + self.address.login_timeout
        while True:
            try:
                connection = odbc().connect(
                    self.address.odbc(APP="taxi-assets", **settings | changes),
                    autocommit=autocommit,
                    timeout=self.address.login_timeout,
                    attrs_before=attributes,
                )
            except odbc().Error as error:
                if f"({_WAKING})" not in str(error) or time.monotonic() >= deadline:
                    raise self.explained(error) from None
                time.sleep(5 * self._backoff_seconds)
            else:
                connection.timeout = self.timeout
                return connection

    @property
    def cloud(self) -> str:
        """By the server's name or, for a private name, by the authority that the user has set."""
        authority = os.environ.get("AZURE_AUTHORITY_HOST", "")
        named = (domain for domain, host in AUTHORITIES.items() if host in authority)
        return self.address.azure_domain or next(named, PUBLIC_CLOUD)

    def get_token(self, *_: object) -> Any:
        """Also for bulk copy's client, which would ask for the public cloud's scope."""
        return self._credential.get_token(f"https://{self.cloud}/.default")

    def _access_token(self) -> bytes:
        """From the environment, a managed identity or the Azure CLI, in the form for ODBC."""
        try:
            token = self.get_token().token.encode("utf-16-le")
        except ImportError:
            remedy = "Install taxi-assets with its `sqlserver` extra."
            raise ServerError(f"{ENTRA_DEFAULT} needs azure-identity", remedy, "driver") from None
        except Exception as error:  # each source of credentials has errors of its own
            raise ServerError(
                f"Microsoft Entra gave no token for {self.address.place}: {first_line(error)}",
                "Run `az login`, give this machine a managed identity, or set AZURE_TENANT_ID, "
                "AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.",
                "login",
            ) from None
        return struct.pack("<I", len(token)) + bytes(token)

    @cached_property
    def _credential(self) -> Any:
        from azure.identity import DefaultAzureCredential

        # As in .NET, a user names the identity to use where a machine has several.
        identity = self.address.values.get("UID")
        names = ("managed_identity_client_id", "workload_identity_client_id")
        return DefaultAzureCredential(
            authority=os.environ.get("AZURE_AUTHORITY_HOST") or AUTHORITIES[self.cloud],
            **dict.fromkeys(names if identity else (), identity),
        )

    def engine(self) -> sa.Engine:
        self._engine = self._engine or self._new_engine()
        return self._engine

    def retry_if_it_may_pass(self, attempt: Callable[[], None], reporter: Reporter) -> None:
        """Repeat some work after a deadlock or a dropped connection. A timeout would only recur."""
        for retry in range(_RETRIES + 1):
            try:
                attempt()
                return
            except ServerError as error:
                if not error.may_pass or retry == _RETRIES:
                    raise
                reporter.warn(f"Trying again. {error.said}.")
                reporter.pause(self._backoff_seconds * 4**retry)

    def disconnect(self) -> None:
        if self._engine:
            self._engine.dispose()

    def _new_engine(self) -> sa.Engine:
        odbc()
        # The URL stays empty, so that nothing that prints it can print the password.
        engine = sa.create_engine(
            "mssql+pyodbc://",
            creator=lambda: self.connect(),
            pool_pre_ping=True,
            supports_comments=False,
            max_overflow=-1,
        )

        @sa.event.listens_for(engine, "handle_error")
        def explain(context: sa.engine.ExceptionContext) -> None:
            if isinstance(context.original_exception, odbc().Error) and not context.is_pre_ping:
                raise self.explained(context.original_exception)

        @sa.event.listens_for(engine, "after_cursor_execute")
        def read_to_the_end(_: object, cursor: Any, *__: object) -> None:
            # ODBC holds back a later statement's error until the results before it are passed.
            while cursor.description is None and cursor.nextset():
                pass

        return engine

    def explained(self, error: BaseException) -> ServerError:
        text = self.address.without_secrets(" ".join(map(str, error.args)))
        # Bulk copy puts the server's error number first, and ODBC last.
        text = re.sub(r"Sql Error: (\d+): Class \d+: State \d+: (.*)", r"\2 (\1)", text, count=1)
        kind, remedy = next(
            ((kind, remedy) for kind, pattern, remedy in _REMEDIES if re.search(pattern, text)),
            ("other", ""),
        )
        number = re.search(r"(?m)\((\d+)\)(?: \(SQL\w+\)|;|$)", text)
        said = re.sub(
            r"^\w{5} |\[(\w{5}|Microsoft|unixODBC|(ODBC [\w ]+ for )?SQL Server)\] ?", "", text
        )
        said = re.sub(r" \(SQL\w+\).*", "", first_line(said))
        code = int(number[1]) if number else 0
        return ServerError(f"SQL Server ({self.address.place}): {said}", remedy, kind, code or None)


def odbc() -> Any:
    try:
        import pyodbc
    except ImportError as error:
        raise ServerError(f"ODBC cannot be loaded ({error})", _INSTALL_DRIVER, "driver") from None
    pyodbc.pooling = False  # SQLAlchemy pools
    return pyodbc
