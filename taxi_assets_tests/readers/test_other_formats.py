"""JSON, XML, Excel and compressed files load like CSV."""

import bz2
import gzip
import io
import json
import zipfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from taxi_assets_tests.readers.reading import assert_readable_from_bronze
from taxi_assets_tests.trips import PICKUP, as_csv, trip, trips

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


def old_workbook(rows, last_row=None):
    book, out = xlwt.Workbook(), io.BytesIO()
    sheet, time = book.add_sheet("Trips"), xlwt.easyxf(num_format_str="yyyy-mm-dd hh:mm:ss")
    for number, row in enumerate(rows):
        for at, value in enumerate(row):
            sheet.write(
                last_row or number if row is rows[-1] else number,
                at,
                value,
                *[time] * isinstance(value, datetime),
            )
    book.save(out)
    return out.getvalue()


def xml(rows, head="<response><row>", tail="</row></response>", between=""):
    """As Socrata's rows.xml is by default: names in lower case, and no empty values."""
    elements = (
        f'<row _id="row-{number}" _position="0">'
        + between.join(f"<{k.lower()}>{v}</{k.lower()}>" for k, v in row.items() if v is not None)
        + f"</row>{between}"
        for number, row in enumerate(rows)
    )
    return head + "".join(elements) + tail


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def parquet(rows):
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), out)
    return out.getvalue()


CSV = as_csv(ROWS).encode()
DECLARED = '<?xml version="1.0" encoding="{}"?>\n<data xmlns="urn:trips">\n'
ATTRIBUTES = (" ".join(f'{k}="{v}"' for k, v in row.items() if v is not None) for row in ROWS)
FILES = {
    "socrata.xml": xml(ROWS[::-1]),
    "indented.xml.gz": xml(ROWS, DECLARED.format("ISO-8859-1"), "</data>", "\n  "),
    "utf16.xml": xml(ROWS, DECLARED.format("UTF-16"), "</data>").encode("utf-16"),
    "in_groups.xml": xml(ROWS[:9], "<a><title>T</title><day>", "</day>")
    + xml(ROWS[9:], "<day>", "</day></a>"),
    "attributes.xml": f"<data>{''.join(f'<row {one}/>' for one in ATTRIBUTES)}</data>",
    "xml_without_extension": xml(ROWS),
    "a.csv.bz2": bz2.compress(CSV[:500]) + bz2.compress(CSV[500:]),
    "a.jsonl.zst": pa.compress(LINES.encode(), "zstd", asbytes=True),
    "one.zip": zipped({"t/a.csv": CSV, "__MACOSX/t/._a.csv": "x", "README.txt": "Trips"}),
    "parquet.zip": zipped({"a.parquet": parquet(ROWS)}),
    "several.zip": zipped(
        {"a.csv": as_csv(ROWS[:9]), "b.parquet": parquet(ROWS[9:]), "c.pdf": "x"}
    ),
    "old.xls": old_workbook(table(ROWS)),
    "really_text.xls": as_csv(ROWS, "\t"),
    "array.json": json.dumps(ROWS, default=str, indent=2),
    "utf16.json": json.dumps(ROWS, default=str).encode("utf-16"),
    "as_socrata_does.json": json.dumps(
        [{k.lower(): str(v) for k, v in row.items() if v is not None} for row in ROWS[::-1]]
    ),
    "lines.jsonl": LINES,
    "lines.json": "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip(),
    "lines.ndjson.gz": LINES,
    "plain.xlsx": workbook(Trips=table(ROWS)),
    "with_a_summary.xlsx": workbook(
        Summary=[["payment_type", "total_amount"], [1, 123.5]], Trips=table(ROWS)
    ),
    "titled.xlsx": workbook(
        Notes=[["Read\nme"]],
        Trips=[[], [None, "Trips"], [], *([None, *row] for row in table(ROWS)), []],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_format_gives_the_same_trips(read, name):
    read(name, FILES[name]).assert_are(ROWS)


def test_each_format_can_be_read_again_from_bronze(site):
    assert_readable_from_bronze(site, FILES, len(ROWS))


def test_bad_json_line_is_rejected_with_its_number(read):
    found = read("a.jsonl", '\n{"broken\n[1]\n' + LINES)
    assert found.rejections("source_line_number", "malformed_line") == [
        (2, '{"broken', "T002"),
        (3, "[1]", "T002"),
    ]
    assert len(found.valid) == len(ROWS)


@pytest.mark.parametrize("count", [1, 2, 1000])
def test_xml_of_any_length_has_every_row_and_a_column_that_comes_late(read, monkeypatch, count):
    monkeypatch.setattr("taxi_assets.readers.xml_file._BYTES_IN_A_STRETCH", 100_000)
    rows = [*trips(count - 1), trip(count, airport_fee=1.75)]

    found = read("a.xml", xml(rows))
    found.assert_are(rows)
    assert found.values("airport_fee") == [(None,)] * (count - 1) + [(1.75,)]


def test_excel_row_number_is_the_line_number(read):
    found = read(
        "a.xlsx",
        workbook(Trips=[[], ["Two\nlines"], *table([trip(0), trip(1, **{PICKUP: "soon"})])]),
    )

    assert found.rejections("source_line_number") == [(5, "R001")]


@pytest.mark.parametrize("error", ["#VALUE!", "#DIV/0!", "#REF!", "#N/A"])
def test_error_in_a_cell_is_read_as_in_a_csv(read, error):
    rows = [trip(0), trip(1, tip_amount=error)]

    found = read("a.xlsx", workbook(Trips=table(rows)))

    assert found.rejections() == read("a.csv", rows).rejections()
    assert found.rejections() == ([] if error == "#N/A" else [("T001",)])


def opened_in_a_spreadsheet(rows, *, swaps):
    """It converts the days that could be months, and leaves the other dates as text."""

    def cell(value):
        if not isinstance(value, datetime):
            return value
        if value.day > 12:
            return f"{value:%m/%d/%Y %H:%M:%S}"
        return value.replace(month=value.day, day=value.month) if swaps else value

    return workbook(Trips=[[*map(cell, row)] for row in table(rows)])


@pytest.mark.parametrize("name", ["a.xlsx", "a_2024-04.xlsx"])
@pytest.mark.parametrize("numbers", [range(100), [*range(30), 70], [5, *range(50, 90)]], ids=str)
def test_dates_that_a_spreadsheet_swapped_are_refused(read, name, numbers):
    rows = trips(numbers, "2024-04")

    assert "swapped" in read(name, opened_in_a_spreadsheet(rows, swaps=True)).refusal.problem
    read(name, opened_in_a_spreadsheet(rows, swaps=False)).assert_are(rows)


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
        ("a.xlsx", workbook(One=table(ROWS), Two=table(ROWS)[1:2]), "ambiguous"),
        ("a.xlsx", workbook(One=[*table(ROWS)[1:3], *table(ROWS)]), "schema"),
        ("a.zip", zipped({"a.csv": CSV, "b.csv": b"\n".join(CSV.splitlines()[::-1])}), "schema"),
        ("a.xml", xml(ROWS[:20], "<a><day>", "</day>") + xml(ROWS[20:], "", "</a>"), "schema"),
        ("a.xlsx", workbook(), "empty"),
        ("a.xlsx", far_corner(), "too_large"),
        ("a.xls", old_workbook(table(ROWS))[:-3000], "corrupt"),
        ("a.xls", old_workbook(table(ROWS), last_row=2**16 - 1), "cut_short"),
        ("a.xls", "<html><table></table></html>", "type"),
        ("a.xml", "<trips/>", "empty"),
        ("a.xml", CSV, "type"),
        ("a.xml", xml(ROWS)[:-300], "cut_short"),
        ("a.xml", xml(ROWS).replace("</extra>", "</other>", 1), "corrupt"),
        ("a.xml", xml([trip(extra="1</extra><extra>2")]), "ambiguous"),
        ("a.xml", '<!DOCTYPE r [<!ENTITY e "1">]>' + xml([trip(extra="&e;")]), "type"),
        ("a.xml", f"<!--{'x' * 500_000}--><!DOCTYPE r>" + xml(ROWS), "corrupt"),
        ("a.xml", xml([*ROWS, trip(extra="1" * 10**6)]), "too_large"),
        ("a.xml", "<Error><Code>Denied</Code><Message>No</Message></Error>", "schema"),
        ("a.csv.bz2", bz2.compress(CSV)[:-20], "cut_short"),
        ("a.csv.zst", pa.compress(CSV, "zstd", asbytes=True)[:-20], "cut_short"),
        ("a.csv.bz2", bz2.compress(CSV + CSV[-100:] * 10**4) * 100, "too_large"),
        ("a.csv.zst", pa.compress(CSV * 10, "zstd", asbytes=True)[:4] + b"\xff" * 99, "corrupt"),
        ("a.zip", zipped({"a.csv": CSV})[:-30], "corrupt"),
        ("a.zip", zipped({"a.csv": CSV * 20_000}), "too_large"),
        ("a.zip", zipped({"a.csv": gzip.compress(CSV)}), "type"),
        ("a.zip", zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2), "type"),
        ("a.zip", zipped({"a.csv": CSV, "b.ods": "x"}), "type"),
        ("a.zip", zipped({"notes.pdf": "x"}), "empty"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_bad_file_is_refused(read, name, content, cause):
    assert read(name, content).refusal.cause == cause
