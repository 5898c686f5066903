"""Small files that stand for enormous ones. Each function writes one to the path it is given."""

import gzip
import io
import json
import random
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from taxi_assets_tests.trips import as_csv, trip, trips

FLAG = "store_and_fwd_flag"
BOMBS = {}


def bomb(suffix):
    return lambda write: BOMBS.setdefault(write.__name__ + suffix, write)


def copies(value, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, "int32"), pa.array([value]))


def parquet(path, flags, **options):
    table = pa.Table.from_pylist(trips(1000)).take(np.arange(len(flags)) % 1000)
    table = table.drop_columns(FLAG).append_column(FLAG, flags)
    pq.write_table(table, path, compression="zstd", store_schema=False, **options)


@bomb(".parquet")
def dictionary_string(path):
    parquet(path, copies("x" * 10**6, 20_000))


@bomb(".parquet")
def string_that_the_statistics_do_not_show(path):
    positions = np.r_[np.arange(200_000) % 2, np.full(20_000, 2)].astype("int32")
    parquet(path, pa.DictionaryArray.from_arrays(positions, pa.array(["N", "Y", "P" * 10**6])))


@bomb(".parquet")
def dictionary_bytes(path):
    parquet(path, copies(b"\xff" * 10**6, 20_000))


@bomb(".parquet")
def strings_within_the_line_limit(path):
    parquet(path, copies("x" * 90_000, 20_000))


@bomb(".parquet")
def many_middling_strings(path):
    parquet(path, copies("x" * 1_900, 300_000))


@bomb(".parquet")
def delta_strings(path):
    flags = pa.chunked_array([pa.array(["x" * 10**6] * 50)] * 50)
    parquet(path, flags, use_dictionary=False, column_encoding={FLAG: "DELTA_BYTE_ARRAY"},
            data_page_size=1 << 30)  # fmt: skip


@bomb(".parquet")
def long_list(path):
    parquet(path, pa.ListArray.from_arrays([0, 30_000_000], np.zeros(30_000_000, "int8")))


@bomb(".parquet")
def string_in_a_struct(path):
    parquet(path, pa.StructArray.from_arrays([copies("x" * 10**6, 20_000)], ["text"]))


@bomb(".parquet")
def constant_rows(path):
    rows = pa.Table.from_pylist([trip()]).take(np.zeros(500_000, "int32"))
    pq.write_table(pa.concat_tables([rows] * 10), path, compression="zstd")


def workbook(path, rows, shared=""):
    book = io.BytesIO()
    openpyxl.Workbook().save(book)
    header = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in trip())
    sheet = f"<worksheet><sheetData><row>{header}</row>{rows}</sheetData></worksheet>"
    with zipfile.ZipFile(book) as empty, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as out:
        parts = {name: empty.read(name) for name in empty.namelist()}
        parts["xl/worksheets/sheet1.xml"] = sheet
        parts["xl/sharedStrings.xml"] = f"<sst><si><t>{shared}</t></si></sst>"
        for name, content in parts.items():
            out.writestr(name, content)


@bomb(".xlsx")
def shared_string(path):
    workbook(path, '<row><c t="s"><v>0</v></c></row>' * 3_000, shared="x" * 10**6)


@bomb(".xlsx")
def large_rectangle(path):
    workbook(path, '<row r="1048576"><c r="BE1048576"><v>1</v></c></row>')


@bomb(".xlsx")
def rectangle_without_row_numbers(path):
    workbook(path, "<row><c r='xfd1048576'><v>1</v></c></row>")


@bomb(".xlsx")
def cells_without_references(path):
    cell = "<c><v>1</v></c>"
    workbook(path, f"<row>{cell * 2_000}</row>" + f"<row>{cell}</row>" * 50_000)


def packed(path, start, repeated, megabytes, end="", padding=0):
    """`padding` bytes that do not pack keep the file within the packing ratio."""
    block = gzip.compress((repeated * (10**6 // len(repeated))).encode())
    noise = "\n".join(random.Random(n).randbytes(500).hex() for n in range(padding // 500))
    path.write_bytes(
        gzip.compress(start.encode()) + block * megabytes + gzip.compress((end + noise).encode())
    )


CSV, JSON = as_csv(trips(3)), json.dumps(trip(), default=str)


@bomb(".csv.gz")
def blank_lines(path):
    packed(path, CSV, "\n", 190)


@bomb(".csv.gz")
def padded_carriage_returns(path):
    packed(path, CSV, "\r", 190, padding=3 * 10**6)


@bomb(".csv.gz")
def padded_empty_fields(path):
    packed(path, CSV, "," * 16 + "\n", 190, padding=3 * 10**6)


@bomb(".csv.gz")
def tiny_malformed_lines(path):
    packed(path, CSV, "x\n", 45)


@bomb(".csv.gz")
def padded_long_values(path):
    line = as_csv([trip(**{FLAG: "x" * 90_000})]).partition("\n")[2]
    packed(path, CSV, line, 290, padding=3 * 10**6)


@bomb(".jsonl.gz")
def blank_json_lines(path):
    packed(path, JSON, "\n", 190)


@bomb(".jsonl.gz")
def empty_objects_on_lines(path):
    packed(path, JSON + "\n", "{}\n", 45)


@bomb(".json.gz")
def empty_objects_in_an_array(path):
    packed(path, f"[{JSON}", ",{}", 45, "]")


@bomb(".json")
def empty_objects_just_past_the_limit(path):
    path.write_text(f"[{JSON}{', {}' * 1_200_000}]")


@bomb(".csv")
def short_lines_just_past_the_limit(path):
    path.write_text(CSV + "x,y\n" * 1_200_000)


@bomb(".xml.gz")
def empty_xml_elements(path):
    packed(path, "<a><b><c>1</c><d>2</d></b>", "<b><c/><d/></b>", 45, "</a>")


@bomb(".json.gz")
def long_json_list(path):
    packed(path, f'[{JSON[:-1]}, "more": [0', ",0", 15, "]}]")
