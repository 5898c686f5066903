"""A table or query in any database that SQLAlchemy reaches, streamed to Parquet files of text.

An incremental extract reads again from the last watermark, since more rows may have come to share
it. Those that Bronze already has are then taken out, copy for copy.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain, count, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.addresses import ESCAPE_THE_PASSWORD, has_unescaped_at_sign, is_host
from taxi_assets.contracts.source import DatabaseSource, from_environment
from taxi_assets.errors import Cause, Refusal, TaxiError, first_line
from taxi_assets.files import link_or_copy
from taxi_assets.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.database_rows import Chunks, as_text_array, spelled, text_writer
from taxi_assets.sources.extract import Extract, Extractor, Window, bad_window

OpenServer = Callable[[str], sa.Engine]
_ROWS_AT_A_TIME = 10_000
_SECRET_NAME = re.compile(r"(?i)pass|pwd|token|secret|key|credential")
_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


class Database(Extractor):
    def __init__(
        self,
        source: DatabaseSource,
        settings: Settings,
        reporter: Reporter,
        open_server: OpenServer,
    ) -> None:
        self._source = source
        self._settings = settings
        self._reporter = reporter
        self._open_server = open_server
        self._mark: sa.ColumnClause[Any] = sa.column(source.watermark_column or "")
        self._rows: sa.FromClause
        if source.query:
            self._rows = (
                sa.text(source.query.rstrip("; \n").replace(":", "\\:"))
                .columns()
                .subquery("source_rows")
            )
        else:
            schema, _, name = str(source.table).rpartition(".")
            self._rows = sa.table(name, schema=schema or None)

    def has_news(self, earlier: Sequence[Extract]) -> bool:
        if not self._source.watermark_column:
            return True  # only reading all of it would tell
        with self._connected() as connection:
            return self._has_news(connection, earlier)

    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract]:
        column, last = self._source.watermark_column, _position(earlier)
        with self._connected() as connection:
            if window:
                condition = self._within(connection, window)
            elif column and not self._has_news(connection, earlier):
                return
            else:
                condition = self._mark >= _watermark(last) if column and last else sa.true()
            result = connection.execution_options(yield_per=_ROWS_AT_A_TIME).execute(
                self._select(connection, condition)
            )
            chunks = Chunks(result, column, self._source.rows_per_file)
            for number in count():
                extract = self._write(chunks, folder / str(number), moves_on=not window)
                if extract is None:
                    return
                boundary = None if window or number else last
                if not boundary or self._drop_known(extract, boundary, earlier, folder):
                    yield extract

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        variable = self._source.url_env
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
            engine = (
                self._open_server(url)
                if is_sql_server
                else sa.create_engine(url, poolclass=sa.NullPool)
            )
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
                first_line(_without_secrets(getattr(error, "orig", None) or error, engine.url))
                if engine
                else "it is not a URL that SQLAlchemy or ODBC knows"
            )
            raise Refusal(
                Cause.UNREACHABLE,
                f"The database in {variable} failed: {said}.",
                f"Check it and {self._source.name}.yaml.",
            ) from None
        finally:
            if engine:
                engine.dispose()

    def _has_news(self, connection: sa.Connection, earlier: Sequence[Extract]) -> bool:
        mark, last = self._mark, _position(earlier)
        query = sa.select(sa.func.count(), sa.func.count(mark), sa.func.max(mark)).select_from(
            self._rows
        )
        if last:
            query = query.where((mark >= _watermark(last)) | mark.is_(None))
        rows, marked, highest = connection.execute(query).one()
        if rows != marked:
            raise Refusal(
                Cause.SCHEMA,
                f"{rows - marked:,} rows have no {mark.name}, so an incremental load would "
                "miss them.",
                "Fill it in, leave them out with a query, or use `load_type: full`.",
            )
        unchanged = last and (rows, highest) == (last.details["rows_at_end"], _watermark(last))
        return bool(rows) and not unchanged

    def _within(self, connection: sa.Connection, window: Window) -> sa.ColumnElement[bool]:
        if not self._source.watermark_column:
            raise Refusal(
                Cause.BAD_REQUEST, "A full load has no windows.", "Load it without --window."
            )
        kind = type(
            connection.scalar(sa.select(sa.func.max(self._mark)).select_from(self._rows))
        ).__name__
        try:
            first, last = map(_PARSERS.get(kind, str), window)
        except (ValueError, ArithmeticError):
            raise bad_window(window, f"values of {self._mark.name}") from None
        if kind == "datetime" and len(window[1]) == len("YYYY-MM-DD"):
            return sa.and_(self._mark >= first, self._mark < last + timedelta(1))
        return self._mark.between(first, last)

    def _select(
        self, connection: sa.Connection, condition: sa.ColumnElement[bool]
    ) -> sa.Executable:
        # Decimals come as text: making objects of them would take longer than all the rest.
        peek = connection.execute(sa.select(sa.text("*")).select_from(self._rows).limit(100))
        names, sample = list(peek.keys()), peek.all()
        columns: list[sa.ColumnElement[Any]] = []
        for at, name in enumerate(names):
            column: sa.ColumnClause[Any] = sa.column(sa.quoted_name(name, True))
            as_text = name.lower() != self._mark.name.lower() and any(
                isinstance(row[at], Decimal) for row in sample
            )
            columns.append(sa.cast(column, sa.String(80)).label(name) if as_text else column)
        query = sa.select(*columns).select_from(self._rows).where(condition)
        return query.order_by(self._mark) if self._source.watermark_column else query

    def _write(self, chunks: Chunks, folder: Path, *, moves_on: bool) -> Extract | None:
        stretch = chunks.next_file()
        first = next(stretch, None)
        if first is None:
            return None
        folder.mkdir()
        path, at = folder / f"{self._source.name}.parquet", chunks.mark_position
        end, at_end = None, 0
        with (
            text_writer(path, chunks.names) as write,
            self._reporter.progress(f"Reading {self._source.name}", None, " rows") as advance,
        ):
            for rows in chain([first], stretch):
                write(rows)
                if at is not None:
                    if rows[-1][at] != end:
                        end, at_end = rows[-1][at], 0
                    at_end += len(list(next(groupby(reversed(rows), itemgetter(at)))[1]))
                advance(len(rows))
        location = f"{self._source.url_env}: {self._source.table or self._source.query}"
        if at is None:
            return Extract(path, location, None, None, {})
        if type(end).__name__ not in _PARSERS:
            raise Refusal(
                Cause.SCHEMA,
                f"{self._mark.name} is a {type(end).__name__}.",
                "Choose a number, a time or text as the watermark.",
            )
        start_text, end_text = spelled(first[0][at]), spelled(end)
        details = {"watermark_column": chunks.names[at], "watermark_type": type(end).__name__}
        position = (
            {"rows_at_end": at_end, "end_in_file": as_text_array((end,))[0].as_py()}
            if moves_on
            else {}
        )
        return Extract(path, location, start_text, end_text, details | position)

    def _drop_known(
        self, new: Extract, last: Extract, earlier: Sequence[Extract], folder: Path
    ) -> bool:
        """Take out of the file the rows that earlier ones have. Returns whether any are left."""
        new_file, last_file = _on_this_disk(new, folder), _on_this_disk(last, folder)
        holders = [
            _on_this_disk(one, folder)
            for one in earlier
            if "rows_at_end" in one.details and one.watermark_end == last.watermark_end
        ]
        with sql.connect(folder / "spill", self._settings.memory_limit_mb // 2) as db:
            query = sql.render(
                "duckdb/unseen_rows",
                new=new_file,
                holders=holders,
                column=new.details["watermark_column"],
                value=last.details["end_in_file"],
                names=[
                    name
                    for name in pq.read_schema(new_file).names
                    if name in pq.read_schema(last_file).names
                ],
            )
            left = sql.write_parquet(db, query, folder / "unseen.parquet")
        (folder / "unseen.parquet").replace(new_file)
        return left > 0


def _on_this_disk(extract: Extract, folder: Path) -> Path:
    if isinstance(extract.path, Path):
        return extract.path
    copy = folder / f"{extract.path.parent.name}.parquet"  # Bronze names its folders by hash
    if not copy.exists():
        link_or_copy(extract.path, copy)
    return copy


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


def _without_secrets(error: object, url: sa.URL) -> str:
    secrets = [url.password or ""]
    for name, values in url.normalized_query.items():
        # A value with `=` in it has swallowed the next one, as in `?sslmode=require;password=…`.
        secrets += [value for value in values if _SECRET_NAME.search(name) or "=" in value]
    said = str(error)
    for hidden in sorted(filter(None, secrets), key=len, reverse=True):
        said = said.replace(hidden, "***")
    return said


def _position(earlier: Sequence[Extract]) -> Extract | None:
    return next((one for one in reversed(earlier) if "rows_at_end" in one.details), None)


def _watermark(extract: Extract) -> Any:
    return _PARSERS[extract.details["watermark_type"]](str(extract.watermark_end))
