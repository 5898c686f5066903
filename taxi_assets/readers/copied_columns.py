"""Files that have one column twice, such as `tpep_pickup_datetime` and `pickup_datetime`.

The first is read, and the others fill its gaps. If they contradict it, the file is refused.
"""

from collections.abc import Sequence
from pathlib import Path

from taxi_assets import sql
from taxi_assets.contracts.model import Contract
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.casts import cast
from taxi_assets.readers.header import Header, copy_name
from taxi_assets.readers.raw_rows import RawRows, SourceColumn
from taxi_assets.readers.source_file import is_noise
from taxi_assets.readers.spelling import Spelling


def filled_from_copies(db: sql.Duck, rows: RawRows, header: Header, target: Path) -> RawRows:
    if not header.copies:
        return rows
    columns = dict(rows.columns)
    for name, positions in header.copies.items():
        alike = [rows.columns[one] for one in (name, *map(copy_name, positions))]
        if {one.kind for one in alike} == {alike[0].kind} - {"text"}:
            values, kind = [one.expression for one in alike], alike[0].kind
        else:
            texts = [f"CAST({one.expression} AS VARCHAR)" for one in alike]
            values, kind = [f"if(is_blank({text}), NULL, {text})" for text in texts], "text"
        columns[name] = SourceColumn(f"coalesce({', '.join(values)})", kind)
    filled = RawRows(rows.path, columns, rows.is_rewritten, rows.malformed)
    sql.write_parquet(db, filled.query, target)
    return filled.written_to(target)


def compare_copies(
    db: sql.Duck,
    rows: RawRows,
    header: Header,
    names: Sequence[str],
    contract: Contract,
    spelling: Spelling,
) -> list[str]:
    """Says what was decided, or raises a refusal."""
    decisions = []
    for name, positions in header.copies.items():
        for at in positions:
            readings = {
                one: cast(one, contract.columns[name], rows.columns[one].kind, spelling)
                for one in (name, copy_name(at))
            }
            query = sql.render("duckdb/differing_copies", rows=rows, readings=readings)
            compared, differing, line = sql.one_row(db, query)
            first, second = names[header.positions[name]], names[at]
            if differing and (differing == compared or not is_noise(differing, compared)):
                raise Refusal(
                    Cause.SCHEMA,
                    f"Its columns {first!r} and {second!r} both stand for {name}, and differ in "
                    f"{differing:,} of its rows, the first on line {line:,}.",
                    "Remove one of them and load it again.",
                )
            but = f" in all rows but {differing:,}" if differing else ""
            decisions.append(f"the column {first} is read, and its copy {second} agrees{but}")
    return decisions
