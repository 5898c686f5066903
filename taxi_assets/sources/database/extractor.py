"""Choosing how to read a database: whole, by its key, or by its watermark alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from taxi_assets.contracts.source import DatabaseSource
from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.database.appended import News, extract_appended, find_news
from taxi_assets.sources.database.changed import extract_changed
from taxi_assets.sources.database.connection import OpenServer, connected
from taxi_assets.sources.database.table import Table
from taxi_assets.sources.extract import Extract, Extractor, Window, duckdb_for, emptied


@dataclass
class Database(Extractor):
    source: DatabaseSource
    settings: Settings
    reporter: Reporter
    open_server: OpenServer

    def has_news(self, earlier: Sequence[Extract]) -> bool:
        if self.source.load_type == "full" or self.source.primary_key:
            return True  # only reading it would tell
        with connected(self.source, self.open_server) as connection:
            table = Table(self.source, connection, self.reporter)
            return bool(table.key) or find_news(table, earlier) != News(False, False)

    def extract(
        self, earlier: Sequence[Extract], folder: Path, window: Window | None
    ) -> Iterator[Extract]:
        with (
            connected(self.source, self.open_server) as connection,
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
