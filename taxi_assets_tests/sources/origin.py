"""A table of trips in a source's database."""

from datetime import datetime

import sqlalchemy as sa

LOAD = ("load", "--source", "old")
NOON = datetime(2024, 6, 1, 12)
TYPES = {int: sa.Integer, float: sa.Numeric(10, 2), str: sa.Text, datetime: sa.DateTime}


class Origin:
    def __init__(self, site, url):
        self.site, self.engine = site, sa.create_engine(url, poolclass=sa.NullPool)

    def declare(self, like, **fields):
        """A column `id` is the table's key. Without one, the source is append-only."""
        columns = [
            sa.Column(name, TYPES[type(value)], primary_key=name == "id")
            for name, value in (like | {"changed_at": NOON}).items()
        ]
        self.table = sa.Table("Rides", sa.MetaData(), *columns)
        self.table.drop(self.engine, checkfirst=True)
        self.table.create(self.engine)
        self.contract = {
            "source_type": "database",
            "fleet": "yellow",
            "source_system": "old",
            "table": "public.Rides",
            "load_type": "incremental",
            "watermark_column": "changed_at",
            "append_only": "id" not in like,
        }
        self.redeclare(**fields)

    def redeclare(self, **fields):
        self.contract |= fields
        self.site.declare("old", **self.contract)

    def add(self, rows, at=NOON):
        self.execute(self.table.insert(), [row | {"changed_at": at} for row in rows])

    def update(self, number, row, at):
        self.execute(self.table.update().filter_by(id=number).values(row | {"changed_at": at}))

    def delete(self, *numbers):
        self.execute(self.table.delete().where(self.table.c.id.in_(numbers)))

    def execute(self, *statement):
        with self.engine.begin() as connection:
            connection.execute(*statement)


def with_ids(rows, first=0):
    return [row | {"id": number} for number, row in enumerate(rows, first)]
