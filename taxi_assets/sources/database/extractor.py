"""Connecting to a database, and choosing how to read it: whole, by key, or by watermark alone."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from taxi_assets.contracts.source import SECRET_NAME, DatabaseSource, from_environment
from taxi_assets.errors import Cause, Refusal, TaxiError, first_line
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.database.appended import News, extract_appended, find_news
from taxi_assets.sources.database.changed import extract_changed
from taxi_assets.sources.database.table import Table
from taxi_assets.sources.extract import (
    Extract,
    Extractor,
    Window,
    duckdb_for,
    emptied,
    without_secrets,
)
from taxi_assets.storage.addresses import ESCAPE_THE_PASSWORD, has_unescaped_at_sign, is_host

OpenServer = Callable[[str], sa.Engine]


@dataclass
class Database(Extractor):
    source: DatabaseSource
    settings: Settings
    reporter: Reporter
    open_server: OpenServer

    def has_news(self, earlier: Sequence[Extract]) -> bool:
        if self.source.load_type == "full" or self.source.primary_key:
            return True  # only reading it would tell
        with _connected(self.source, self.open_server) as connection:
            table = Table(self.source, connection, self.reporter)
            return bool(table.key) or find_news(table, earlier) != News(False, False)

    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract]:
        with (
            _connected(self.source, self.open_server) as connection,
            duckdb_for(self.settings, self.reporter, folder) as db,
        ):
            table = Table(self.source, connection, self.reporter)
            if self.source.load_type == "incremental":
                read = extract_changed if table.key else extract_appended
                yield from read(table, earlier, folder, window, db)
                return
            condition = table.within(window) if window else sa.true()
            whole = list(table.files(condition, folder, in_one_file=True))
            if earlier and not whole:
                raise emptied()
            yield from whole


@contextmanager
def _connected(source: DatabaseSource, open_server: OpenServer) -> Iterator[sa.Connection]:
    """Its errors never repeat a password."""
    variable = source.url_env
    url, engine = from_environment(variable), None
    if not url:
        raise Refusal(
            Cause.UNREACHABLE,
            f"{variable} is not set.",
            "Set it to the database's SQLAlchemy URL.",
        )
    try:
        is_sql_server = url.startswith("mssql") or "://" not in url
        if not is_sql_server and _has_misplaced_secret(url):
            raise Refusal(
                Cause.UNREACHABLE,
                f"{variable} is not a URL like dialect://user:password@host/database.",
                f"Correct it; {ESCAPE_THE_PASSWORD}.",
            )
        engine = open_server(url) if is_sql_server else sa.create_engine(url, poolclass=sa.NullPool)
        with engine.connect() as connection:
            yield connection
    except Refusal:
        raise
    except ImportError as error:
        raise Refusal(
            Cause.UNREACHABLE,
            f"The driver for {variable} is missing: {error}.",
            "Install it with pip.",
        ) from None
    except (sa.exc.SQLAlchemyError, TaxiError, ValueError) as error:
        said = (
            first_line(without_secrets(getattr(error, "orig", None) or error, _secrets(engine.url)))
            if engine
            else "it is not a URL that SQLAlchemy or ODBC knows"
        )
        raise Refusal(
            Cause.UNREACHABLE,
            f"The database in {variable} failed: {said}.",
            f"Check it and {source.name}.yaml.",
        ) from None
    finally:
        if engine:
            engine.dispose()


def _has_misplaced_secret(text: str) -> bool:
    """Whether a slip has put a secret in the user, host or database, which errors repeat."""
    url = sa.make_url(text)
    if url.get_backend_name() in ("sqlite", "duckdb") and not (url.host or url.username):
        return False  # a file's path
    return (
        has_unescaped_at_sign(text)
        or bool(url.host and not is_host(url.host))
        or bool(re.search(r"[@=]", url.database or ""))
        or bool(re.search(r"[=;]", url.username or ""))
    )


def _secrets(url: sa.URL) -> list[str]:
    secrets = [url.password or ""]
    for name, values in url.normalized_query.items():
        # A value with `=` in it has swallowed the next one, as in `?sslmode=require;password=…`.
        secrets += [value for value in values if SECRET_NAME.search(name) or "=" in value]
    return secrets
