"""The ledger in PostgreSQL, with advisory locks. A lakehouse in object storage has this one."""

import hashlib
import time
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import sqlalchemy as sa

from taxi_assets.errors import TaxiError, first_line
from taxi_assets.ledger.records import Batch, LoggedStep
from taxi_assets.ledger.session import SessionLedger
from taxi_assets.ledger.tables import metadata, version_table
from taxi_assets.ledger.version import FORMAT_VERSION, refuse_newer
from taxi_assets.settings import PREFIX, Settings
from taxi_assets.storage.addresses import ESCAPE_THE_PASSWORD, has_unescaped_at_sign

SCHEMAS = ("ops", "landing")
# One row, with the URL of the storage that goes with this ledger.
storage = sa.Table("Storage", sa.MetaData(), sa.Column("url", sa.Text), schema="ops")
# Each side gives the other up after about a minute of silence. The server then frees the locks.
_CLIENT = {
    "application_name": "taxi-assets",
    "client_encoding": "utf8",
    "connect_timeout": "15",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
_SESSION = (
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3; "
    "SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'"
)


class PostgresError(TaxiError):
    """The server could not be reached, or refused."""


class PostgresLedger(SessionLedger):
    def __init__(self, settings: Settings) -> None:
        assert settings.connection_string
        super().__init__(_engine(settings.connection_string.get_secret_value().strip()))
        self.place = _place(self.engine.url)

    def version(self) -> str | None:
        """None where it was never set up. A newer one is refused."""
        with self.reading() as connection:
            if not sa.inspect(connection).has_table(version_table.name, version_table.schema):
                return None
            version: str = connection.execute(version_table.select()).scalar_one()
        refuse_newer(version, self.place)
        return version

    def try_lock(self, name: str, *, shared: bool, wait: bool = False, keep: bool = True) -> bool:
        if wait:
            time.sleep(0.02)
        # A transaction's lock ends with the query.
        return self._ask(
            "pg_try_advisory_lock" if keep else "pg_try_advisory_xact_lock", name, shared
        )

    def release_lock(self, name: str, *, shared: bool) -> None:
        self._ask("pg_advisory_unlock", name, shared)

    def _ask(self, function: str, name: str, shared: bool) -> bool:
        key = int.from_bytes(hashlib.sha256(f"taxi {name}".encode()).digest()[:7])
        call = f"SELECT {function}{'_shared' if shared else ''}({key})"
        with self.reading() as connection:
            return bool(connection.exec_driver_sql(call).scalar())

    def session_was_lost(self) -> TaxiError:
        return PostgresError(
            f"The connection to {self.place} was lost, and this step's locks with it, so it has "
            "stopped. Run it again; nothing is half loaded."
        )

    def record_interruption(
        self, batch: Batch, error: BaseException, step: LoggedStep | None = None
    ) -> None:
        with suppress(PostgresError):  # if it is the server that failed, that error is the one told
            super().record_interruption(batch, error, step)


def create_tables(connection: sa.Connection | sa.engine.mock.MockConnection) -> None:
    for schema in SCHEMAS:
        connection.execute(sa.schema.CreateSchema(schema, if_not_exists=True))
    for tables in (metadata, version_table.metadata, storage.metadata):
        tables.create_all(connection, checkfirst=False)
    connection.execute(version_table.insert().values(version_num=FORMAT_VERSION))


@lru_cache(maxsize=4)
def _engine(text: str) -> sa.Engine:
    """Kept between steps for its compiled statements. Closing a ledger closes its connections."""
    try:
        if has_unescaped_at_sign(text):
            raise ValueError
        url = sa.make_url(text).set(drivername="postgresql+psycopg")
        url = url.set(query=_CLIENT | dict(url.query))
        engine = sa.create_engine(url, hide_parameters=True, max_overflow=-1)
    except (ValueError, sa.exc.ArgumentError):
        raise TaxiError(
            f"{PREFIX}CONNECTION_STRING must be like postgresql://user:password@host/database; "
            f"{ESCAPE_THE_PASSWORD}."
        ) from None
    except ImportError:
        raise TaxiError(
            "PostgreSQL needs another library. Install taxi-assets with its `postgres` extra."
        ) from None
    sa.event.listen(engine, "connect", _set_up_session)
    sa.event.listen(engine, "before_cursor_execute", _without_nuls, retval=True)
    sa.event.listen(engine, "handle_error", partial(_explain, _place(url)))
    return engine


def _place(url: sa.URL) -> str:
    port = f":{url.port}" if url.port else ""
    return f"{url.host or 'localhost'}{port}/{url.database or ''}"


def _set_up_session(connection: Any, _: object) -> None:
    connection.execute(_SESSION, prepare=False)
    connection.commit()


def _without_nuls(_: object, __: object, statement: str, values: Any, *___: object) -> Any:
    """A file's header or value may have the character NUL, which PostgreSQL cannot store."""
    if isinstance(values, dict):
        values = {
            name: value.replace("\0", "\ufffd") if isinstance(value, str) else value
            for name, value in values.items()
        }
    return statement, values


def _explain(place: str, context: sa.engine.ExceptionContext) -> None:
    error = context.original_exception
    is_a_denial = getattr(error, "sqlstate", None) in ("42501", "25006")  # or it is read-only
    if is_a_denial:
        step = "Give this login the grants that `taxi db script` prints, or use another."
    elif context.is_disconnect or isinstance(context.sqlalchemy_exception, sa.exc.OperationalError):
        step = f"Check the server and {PREFIX}CONNECTION_STRING, then try again."
    else:
        return
    raise PostgresError(f"PostgreSQL at {place}: {first_line(error)}. {step}") from None
