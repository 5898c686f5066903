"""The DuckDB databases that workers compute in. They hold no tables, only the reading macros.

Opening one takes as long as staging a small file, so a process keeps one spare for its next worker.
"""

from pathlib import Path

from taxi_assets import sql

_spare: dict[int, sql.Duck] = {}  # by its memory limit


class Database:
    def __init__(self, spill: Path, memory_mb: int) -> None:
        self._spill, self._memory_mb = spill, memory_mb
        if db := _spare.pop(memory_mb, None):
            db.execute(f"SET temp_directory = {sql.literal(spill)}")
        else:
            db = sql.connect(spill, memory_mb)
            db.execute("SET preserve_insertion_order = false")
            sql.define_reading_macros(db)
        self._db = db

    def connect(self) -> sql.Duck:
        return sql.another_connection(self._db)

    def close(self) -> None:
        if self._spill.exists():  # once it has spilled, DuckDB cannot move to another folder
            self._db.close()
        else:
            _spare.clear()
            _spare[self._memory_mb] = self._db
