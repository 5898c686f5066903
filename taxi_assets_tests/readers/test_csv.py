"""CSV files as the TLC wrote them and as people save them."""

import csv
import gzip
import random

import pytest

from taxi_assets.readers import csv_blocks, limits
from taxi_assets_tests.trips import PICKUP, as_csv, row_hash, trip, trips

ROWS = trips(60)
CLEAN = as_csv(ROWS)
HEADER, _, BODY = CLEAN.partition("\n")

SAVINGS = {
    "tabs": as_csv(ROWS, "\t"),
    "bars": as_csv(ROWS, "|"),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": as_csv(ROWS, "\t", "\r\n").encode("utf-16"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "Windows-1252": f"Données d'été\n{CLEAN}".encode("cp1252"),
    "CRLF": as_csv(ROWS, end="\r\n"),
    "CR": as_csv(ROWS, end="\r"),
    "doubled CR": as_csv(ROWS, end="\r\r\n"),
    "the TLC's mixed line ends": f"{HEADER}\n\r\n" + BODY.replace("\n", "\r\n"),
    "the TLC's surplus fields": f"{HEADER}\n" + BODY.replace("\n", ",,\n"),
    "some surplus fields": f"{HEADER}\n" + BODY.replace("\n", ",\n", 9),
    "a separator after every line": CLEAN.replace("\n", ",\n"),
    "no last line end": CLEAN.rstrip(),
    "header in capitals, with spaces": HEADER.upper().replace(",", ", ").replace("_", " ")
    + f"\n{BODY}",
    "spaces around values": f"{HEADER}\n" + BODY.replace(",", " , "),
    "columns reversed": as_csv([dict(reversed(row.items())) for row in ROWS]),
    "index column": as_csv([{"": n} | row for n, row in enumerate(ROWS)]),
    "title rows": f'sep=,\n"Trips by fare_amount, January"\n,,,\n\n{CLEAN}',
    "titles with times and sums": f"From,2024-01-01 08:00,to,2024-01-31 23:59\n,1,2,3,4,5\n{CLEAN}",
    "blank rows": CLEAN.replace("\n", "\n\n" + "," * 16 + "\n", 5) + "\n \n",
    "repeated header": as_csv(ROWS[:20]) + "\ufeff" + as_csv(ROWS[20:]),
    "packed, whatever its name": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("block_bytes", [1 << 20, 700])
@pytest.mark.parametrize("saving", SAVINGS)
def test_saving_gives_the_same_trips(read, monkeypatch, saving, block_bytes):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", block_bytes)

    read("a.csv", SAVINGS[saving]).assert_are(ROWS)


@pytest.mark.parametrize("block_bytes", [1 << 20, 700])
def test_quoted_value_may_run_over_lines(read, monkeypatch, block_bytes):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", block_bytes)
    rows = [
        {"": n, "note": f'said "hi",\nthen\n\nleft {n}' if n % 3 else ""} | row
        for n, row in enumerate(ROWS)
    ]

    found = read("a.csv", rows)
    assert (found.hashes, found.rejected) == (sorted(map(row_hash, ROWS)), [])
    assert found.values("raw_id", "source_line_number")[3] == (4, 11)


@pytest.mark.parametrize("seed", range(8))
def test_malformed_lines_are_rejected_whole_with_their_numbers(read, monkeypatch, seed):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", 900)
    chance = random.Random(seed)
    damages = [
        lambda x: x + ",surplus",
        lambda x: x[:30],
        lambda x: x.replace(",N,", ',"N,'),
        lambda x: "Total",
    ]
    lines, good, bad = ["A title", HEADER], [], []
    for row, line in zip(ROWS, BODY.splitlines(), strict=True):
        lines += [""] * (chance.random() < 0.1)
        if chance.random() < 0.15:
            lines.append(chance.choice(damages)(line))
            bad.append((len(lines), lines[-1], "T002"))
        else:
            lines.append(line)
            good.append((len(lines), row[PICKUP]))

    found = read("a.csv", chance.choice(["\n", "\r\n"]).join([*lines, ""]))

    assert found.rejections("source_line_number", "malformed_line") == bad
    assert found.values("source_line_number", "pickup_datetime") == good


def test_malformed_line_reaches_the_rejected_table_with_its_number(site):
    site.load("a.csv", f"A title\n{HEADER}\nTotal\n{BODY}")
    assert site.sql(
        "SELECT source_line_number, malformed_line, rejection_rule FROM staging.YellowTripRejected"
    ) == [(3, "Total", "T002")]
    assert site.sql(
        "SELECT source_line_number, row_hash FROM core.Trip JOIN landing.YellowTripRaw "
        "ON raw_id = source_raw_id ORDER BY 1"
    ) == list(enumerate(map(row_hash, ROWS), 4))


def test_invalid_byte_far_down_rejects_only_its_row(site):
    text = as_csv([*trips(900), trip(901, tip_amount="@")]).encode().replace(b"@", b"2\xff")

    site.load("a.csv", text)

    assert site.sql("SELECT tip_amount, rejection_rule FROM staging.YellowTripRejected") == [
        ("2\\xff", "T001")
    ]


def test_second_header_with_other_columns_is_not_read_by_position(read):
    text = CLEAN + as_csv([dict(reversed(row.items())) for row in trips(range(100, 105))])

    assert "another header" in read("a.csv", text).refusal.problem


@pytest.mark.parametrize("above", [1, 30, 60])
@pytest.mark.parametrize("end", ["", "\n"])
def test_rows_above_the_header_are_not_taken_for_a_title(read, above, end):
    lines = BODY.splitlines()
    text = "\n".join([*lines[:above], HEADER, *lines[above:]]) + end

    assert f"above its header, which is on line {above + 1}" in read("a.csv", text).refusal.problem


def test_narrower_table_above_the_header_is_not_dropped(read):
    wider = as_csv(trips(range(100, 105), airport_fee=0))

    assert "rows above its header" in read("a.csv", CLEAN + wider).refusal.problem


def test_file_that_was_loaded_without_the_rows_above_its_header_is_rebuilt_so(read):
    above = as_csv(trips([99])).partition("\n")[2]

    read("a.csv", above + CLEAN, months=["2024-01"]).assert_are(ROWS)


def test_other_separator_is_a_setting(site):
    assert site.load("a.csv", as_csv(ROWS, "^")).refusal.cause == "delimiter"

    site.set(CSV_DELIMITER="^")
    site.reprocess(1, release=True)

    assert site.count() == len(ROWS)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (CLEAN + "9" * 3_000_000, "bytes in a line"),
        (CLEAN + "9" * 200_000 + "\n" + BODY, "bytes in a line"),
        ("x" * 500_000, "bytes in a line"),
        (HEADER + ",x" * 600 + "\n" + BODY, "columns"),
    ],
    ids=["unending", "long", "first", "wide"],
)
def test_file_past_a_limit_is_refused(read, content, limit):
    refusal = read("a.csv", content).refusal
    assert refusal.cause == "too_large"
    assert limit in refusal.problem


def test_packed_bomb_is_refused(site, monkeypatch):
    monkeypatch.setattr(limits, "_ALWAYS_UNPACKED_BYTES", 10**6)

    assert "bytes unpacked" in site.load("a.csv.gz", CLEAN + BODY * 5000).problem


def test_file_past_the_size_limit_is_not_even_copied(site, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", 1000)

    receipt = site.load("a.csv", CLEAN)

    assert (receipt.refusal.cause, receipt.quarantined) == ("too_large", False)
