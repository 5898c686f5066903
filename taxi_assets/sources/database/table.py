"""Reading a source's table or query, as a stream into Parquet files of text."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain, count, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from taxi_assets import sql
from taxi_assets.contracts.source import DatabaseSource
from taxi_assets.errors import Cause, Refusal
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.sources.extract import Extract, Window, bad_window
from taxi_assets.sources.text_rows import Rows, as_text_array, spelled, text_writer

Condition = sa.ColumnElement[bool]
_ROWS_AT_A_TIME = 10_000
_SCALE_OF_MONEY = 4
# By the name of a watermark's type: how to get its value back from its text.
PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


class Table:
    def __init__(
        self, source: DatabaseSource, connection: sa.Connection, reporter: Reporter
    ) -> None:
        self.source = source
        self._connection = connection
        self._reporter = reporter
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
        peek = connection.execute(self.select(sa.text("*")).limit(100))
        self.names: list[str] = list(peek.keys())
        self._scales = [column[5] for column in peek.cursor.description or ()]
        self._sample = peek.all()
        self.mark_name = source.watermark_column and self._as_named(source.watermark_column)
        self.mark = _column(self.mark_name or "")

    def select(self, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(self._rows)

    def one_row(self, query: sa.Executable) -> Sequence[Any]:
        return self._connection.execute(query).one()

    @cached_property
    def key(self) -> list[str]:
        """The contract's, or else the table's own."""
        source = self.source
        if source.append_only or source.load_type == "full":
            return []
        if source.primary_key or not isinstance(self._rows, sa.TableClause):
            return [*map(self._as_named, source.primary_key)]
        if self._connection.dialect.name == "mssql":
            return [*map(self._as_named, self._ask_sql_server("key_of"))]
        own = sa.inspect(self._connection).get_pk_constraint(self._rows.name, self._rows.schema)
        return [*map(self._as_named, own["constrained_columns"])]

    def mark_shows_updates(self) -> bool:
        """By the contract's promise, or as a rowversion. Having moved before proves nothing."""
        if not self.mark_name or self.mark_name in self.key:
            return False
        if self.source.updates_move_watermark:
            return True
        if self._connection.dialect.name != "mssql" or not self.source.table:
            return False
        return any(self._ask_sql_server("is_rowversion", column=self.mark_name))

    def _ask_sql_server(self, template: str, **values: str) -> Sequence[Any]:
        name = ".".join(map(sql.bracketed, str(self.source.table).split(".")))
        query = sa.text(sql.render(f"sqlserver/{template}"))
        return self._connection.scalars(query, {"name": name} | values).all()

    @cached_property
    def highest_mark(self) -> Any:
        return self.one_row(self.select(sa.func.max(self.mark)))[0]

    def within(self, window: Window) -> Condition:
        if not self.mark_name:
            raise Refusal(
                Cause.BAD_REQUEST,
                "A source without a watermark has no windows.",
                "Load it without --window.",
            )
        kind = type(self.highest_mark).__name__
        try:
            first, last = map(PARSERS.get(kind, str), window)
        except (ValueError, ArithmeticError):
            raise bad_window(window, f"values of {self.mark_name}") from None
        if kind == "datetime" and len(window[1]) == len("YYYY-MM-DD"):
            return sa.and_(self.mark >= first, self.mark < last + timedelta(1))
        return self.mark.between(first, last)

    def files(
        self,
        condition: Condition,
        folder: Path,
        *,
        in_order: bool = False,
        in_one_file: bool = False,
        only: Sequence[str] = (),
    ) -> Iterator[Extract]:
        """The rows that meet the condition. A file that is `in_order` says where it ends."""
        query = self.select(*map(self._selected, only or self.names)).where(condition)
        result = self._connection.execution_options(yield_per=_ROWS_AT_A_TIME).execute(
            query.order_by(self.mark) if in_order else query
        )
        names = list(only or self.names)
        at = names.index(self.mark_name) if self.mark_name else None
        most = None if in_one_file else self.source.rows_per_file
        chunks = _Chunks(result.partitions(), most, at if in_order else None)
        for number in count():
            stretch = chunks.next_file()
            if (first := next(stretch, None)) is None:
                return
            (folder / str(number)).mkdir(parents=True)
            path = folder / str(number) / f"{self.source.name}.parquet"
            yield self._write(chain([first], stretch), path, names, at, in_order)

    def extract_of(self, path: Path, marks: Sequence[Any] = (), **details: Any) -> Extract:
        """`marks` include its lowest and its highest watermark."""
        location = f"{self.source.url_env}: {self.source.table or self.source.query}"
        if self.key:
            details |= {"key": self.key, "is_increment": True}
        if self.mark_name:
            details["watermark_column"] = self.mark_name
        if not marks:
            return Extract(path, location, None, None, details)
        kind = type(marks[-1]).__name__
        if kind not in PARSERS:
            raise Refusal(
                Cause.SCHEMA,
                f"{self.mark_name} is a {kind}.",
                "Choose a number, a time or text as the watermark.",
            )
        details["watermark_type"] = kind
        return Extract(path, location, spelled(marks[0]), spelled(marks[-1]), details)

    def _write(
        self, chunks: Iterator[Rows], path: Path, names: list[str], at: int | None, in_order: bool
    ) -> Extract:
        marks: list[Any] = []
        total = at_end = 0
        with (
            text_writer(path, names) as write,
            self._reporter.progress(f"Reading {self.source.name}", None, " rows") as advance,
        ):
            for rows in chunks:
                write(rows)
                if at is not None and in_order:
                    at_end *= [rows[-1][at]] == marks[-1:]
                    at_end += len(list(next(groupby(reversed(rows), itemgetter(at)))[1]))
                    marks = [*(marks[:1] or [rows[0][at]]), rows[-1][at]]
                elif at is not None:
                    marks += [row[at] for row in rows if row[at] is not None]
                    marks = [min(marks), max(marks)] if marks else []
                total += len(rows)
                advance(len(rows))
        if not in_order:
            return self.extract_of(path, marks)
        end = as_text_array(marks[-1:])[0].as_py()
        return self.extract_of(path, marks, rows=total, rows_at_end=at_end, end_in_file=end)

    def _selected(self, name: str) -> sa.ColumnElement[Any]:
        # Decimals come as text: making objects of them would take longer than all the rest.
        at = self.names.index(name)
        column = _column(name)
        if name == self.mark_name or not any(isinstance(row[at], Decimal) for row in self._sample):
            return column
        text: sa.ColumnElement[Any] = sa.cast(column, sa.String(80))
        if self._connection.dialect.name == "mssql" and self._scales[at] == _SCALE_OF_MONEY:
            # As text, `money` keeps two decimals. Whole cents stay so, or each row would differ
            # from its earlier extract.
            exact = sa.cast(sa.cast(column, sa.DECIMAL(38, _SCALE_OF_MONEY)), sa.String(80))
            text = sa.case((sa.func.round(column, sa.text("2")) == column, text), else_=exact)
        return text.label(name)

    def _as_named(self, wanted: str) -> str:
        """As the database spells it."""
        for name in sorted(self.names, key=lambda name: name != wanted):
            if name.lower() == wanted.lower():
                return name
        raise Refusal(
            Cause.SCHEMA,
            f"It has no column {wanted}. It has: {', '.join(self.names)}.",
            f"Correct {self.source.name}.yaml.",
        )

    def count_bad_keys(self) -> int:
        """How many keys are incomplete, or belong to several rows."""
        key = list(map(_column, self.key))
        is_bad = sa.or_(sa.func.count() > 1, *(column.is_(None) for column in key))
        bad = self.select(*key).group_by(*key).having(is_bad).subquery("bad_keys")
        return int(self.one_row(sa.select(sa.func.count()).select_from(bad))[0])


def watermark_of(extract: Extract) -> Any:
    """The highest watermark in the extract."""
    return PARSERS[extract.details["watermark_type"]](str(extract.watermark_end))


def _column(name: str) -> sa.ColumnClause[Any]:
    return sa.column(sa.quoted_name(name, True))


class _Chunks:
    """Splits rows among files. Rows that share the watermark at `at` stay in one file."""

    def __init__(self, chunks: Iterator[Rows], rows_per_file: int | None, at: int | None) -> None:
        self._chunks = chunks
        self._rows_per_file = rows_per_file
        self._at = at

    def next_file(self) -> Iterator[Rows]:
        written, last, at, most = 0, None, self._at, self._rows_per_file
        while rows := next(self._chunks, None):
            if most and written + len(rows) > most:
                cuts = range(max(0, most - written), len(rows))
                if at is None:
                    cut: int | None = cuts[0]
                else:
                    marks = [last, *(row[at] for row in rows)]
                    cut = next((n for n in cuts if marks[n + 1] != marks[n]), None)
                if cut is not None:
                    self._chunks = chain([rows[cut:]], self._chunks)
                    yield from filter(None, [rows[:cut]])
                    return
            yield rows
            written, last = written + len(rows), None if at is None else rows[-1][at]
