"""JSON, JSON Lines and Excel load like CSV."""

import io
import json

import openpyxl
import pytest

from taxi_assets_tests.trips import PICKUP, row_hash, trip, trips

ROWS = [*trips(30), trip(40, passenger_count=None)]
LINES = "".join(json.dumps(row, default=str) + "\n" for row in ROWS)


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def table(rows):
    return [list(rows[0]), *(list(row.values()) for row in rows)]


FILES = {
    "array.json": json.dumps(ROWS, default=str, indent=2),
    "utf16.json": json.dumps(ROWS, default=str).encode("utf-16"),
    "as_socrata_does.json": json.dumps(
        [{k.lower(): str(v) for k, v in row.items() if v is not None} for row in ROWS[::-1]]
    ),
    "lines.jsonl": LINES,
    "lines.json": "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip(),
    "lines.ndjson.gz": LINES,
    "plain.xlsx": workbook(Trips=table(ROWS)),
    "titled.xlsx": workbook(
        Notes=[["Read\nme"]],
        Trips=[[], [None, "Trips"], [], *([None, *row] for row in table(ROWS)), []],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_format_gives_the_same_trips(site, name):
    site.load(name, FILES[name])

    assert site.hashes() == sorted(map(row_hash, ROWS))
    assert (site.batch(1).rows, site.count("ops.DataQualityIssue")) == (len(ROWS), 0)
    site.taxi("reprocess", 1)


def test_bad_json_line_is_rejected_with_its_number(site):
    site.load("a.jsonl", '\n{"broken\n[1]\n' + LINES)

    assert site.sql(
        "SELECT source_line_number, malformed_line FROM staging.YellowTripRejected ORDER BY 1"
    ) == [(2, '{"broken'), (3, "[1]")]
    assert site.count() == len(ROWS)


def test_excel_row_number_is_the_line_number(site):
    site.load(
        "a.xlsx",
        workbook(Trips=[[], ["Two\nlines"], *table([trip(0), trip(1, **{PICKUP: "soon"})])]),
    )

    assert site.one("SELECT source_line_number FROM staging.YellowTripRejected") == 5


def far_corner():
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"], book.active["XFD1048576"] = "a", "b"
    book.save(out)
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", "[]", "empty"),
        ("a.json", json.dumps(ROWS, default=str)[:-50], "corrupt"),
        ("a.json", json.dumps({"data": ROWS}, default=str), "schema"),
        ("a.jsonl", LINES[:-50], "cut_short"),
        ("a.xlsx", workbook(Trips=table(ROWS))[:-100], "corrupt"),
        ("a.xlsx", workbook(One=table(ROWS), Two=table(ROWS)), "ambiguous"),
        ("a.xlsx", workbook(), "empty"),
        ("a.xlsx", far_corner(), "too_large"),
        ("a.xls", b"old", "type"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_bad_file_is_quarantined(site, name, content, cause):
    assert site.load(name, content).refusal.cause == cause
