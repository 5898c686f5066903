import random
from datetime import datetime, timedelta

import pytest

from taxi_assets import sql
from taxi_assets.contracts.catalog import load_contracts
from taxi_assets.readers.spelling import Spelling
from taxi_assets.readers.typed_rows import TypedRows
from taxi_assets_tests.readers.reading import read_file
from taxi_assets_tests.trips import DROPOFF, PICKUP, as_csv, trip, trips, write

ROWS = trips(120)


def dated(spell, rows=ROWS):
    spell = spell if callable(spell) else (lambda time, form=spell: time.strftime(form))
    return as_csv(rows, spell=lambda value: spell(value) if isinstance(value, datetime) else value)


@pytest.mark.parametrize("count", [120, 1300])  # enough rows for a quick reading to be chosen
@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%Y %H:%M:%S",
        "%d.%m.%y %H:%M:%S",
        "%m-%d-%y %H:%M:%S",
        "%y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.000-05:00",
        "%Y-%m-%d %H:%M:%S America/New_York",
        "%Y-%m-%d %I:%M:%S %p",
        "%Y/%m/%d %H:%M:%S",
        "%Y %b %d %I:%M:%S %p",
        "%d-%b-%y %H:%M:%S",
        "%A, %B %d, %Y %I:%M:%S %p",
        lambda t: f"{t.month}/{t.day}/{t.year}, {t.hour % 12 or 12}:{t:%M:%S}\u202f{t:%p}".lower(),
        lambda t: (t - datetime(1899, 12, 30)).total_seconds() / 86400,
        lambda t: int((t - datetime(1970, 1, 1)).total_seconds() * 1000),
    ],
)
def test_date_spellings_give_the_same_trips(read, form, count):
    read("a.csv", dated(form, trips(count))).assert_are(trips(count))


EARLY = [row for row in trips(40, "2024-03") if row[DROPOFF].day <= 12]


@pytest.mark.parametrize("form", ["%m/%d/%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S"])
def test_month_in_the_name_settles_day_and_month(read, form):
    read("a_2024-03.csv", dated(form, EARLY)).assert_are(EARLY)


def test_day_and_month_are_never_guessed(read):
    refusal = read("a.csv", dated("%m/%d/%Y %H:%M:%S", EARLY)).refusal

    assert "whether the day or the month comes first in 03/01/2024" in refusal.problem


def on_days(days, month="2024-01", hour=8):
    """A trip on each of these days. Those at 23 end on the next."""
    starts = [datetime.fromisoformat(f"{month}-{day:02} {hour:02}:55:17") for day in days]
    return [
        trip(number, **{PICKUP: start, DROPOFF: start + timedelta(minutes=9)})
        for number, start in enumerate(starts)
    ]


FORMS = ["%m/%d/%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%d.%m.%y %H:%M:%S", "%y-%m-%d %H:%M:%S"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("days", [[2, 3], [15, 16]], ids=str)
def test_trips_across_midnight_show_the_order(read, form, days):
    rows = on_days(days * 10) + on_days(days, hour=23)

    read("a.csv", dated(form, rows)).assert_are(rows)


@pytest.mark.parametrize("seed", range(24))
def test_no_typo_misdates_the_other_rows(read, seed):
    chance = random.Random(seed)
    first = chance.randint(1, 20)
    days = range(first, first + chance.choice([1, 4, 9]))
    rows = on_days(
        chance.choices(days, k=40), f"20{chance.randint(10, 24)}-0{chance.randint(1, 9)}"
    )
    typo = f"{chance.randint(13, 28)}/05/2024 08:00:00"
    typo = chance.choice([typo, f"05/{typo[:2]}{typo[5:]}"])
    mistyped = trip(99, **dict.fromkeys(chance.choice([[PICKUP], [PICKUP, DROPOFF]]), typo))

    found = read("a.csv", dated(FORMS[seed % 4], [*rows, mistyped]))

    if found.refusal:
        assert found.refusal.cause == "ambiguous"
    else:
        assert found.values("pickup_datetime")[:40] == [(row[PICKUP],) for row in rows]


def test_typo_in_a_file_that_shows_its_order_is_rejected(read):
    found = read("a.csv", dated(FORMS[0], [*trips(60), trip(99, **{PICKUP: "21/05/2024 08:00"})]))

    assert (len(found.valid), found.rejections()) == (60, [("R001",)])
    assert "dates are month first, since it has dates such as 01/13/2024" in found.decisions


def test_one_unclear_date_among_plain_ones_is_rejected(read):
    found = read("a.csv", [*ROWS, trip(500, **{PICKUP: "01/02/2024 08:00"})])

    assert (len(found.valid), found.rejections()) == (len(ROWS), [("R001",)])


def test_short_year_is_not_taken_for_the_day(read):
    rows = on_days([15] * 3)

    assert "the day or the year" in read("a.csv", dated(FORMS[3], rows)).refusal.problem
    read("a_2024-01.csv", dated(FORMS[3], rows)).assert_are(rows)


@pytest.mark.parametrize("month", ["2024-01", "2015-01"])
def test_file_that_was_loaded_before_keeps_the_order_of_its_months(read, month):
    found = read("a.csv", dated(FORMS[3], on_days([15] * 3)), months=[month])

    assert {f"{time:%Y-%m}" for (time,) in found.values("pickup_datetime")} == {month}


@pytest.mark.parametrize("months", [(), ["2024-01"]], ids=["new", "rebuilt"])
@pytest.mark.parametrize("form", FORMS[:2])
def test_order_that_matters_only_to_the_dropoffs_is_found(read, form, months):
    rows = on_days([1, 1]) + on_days([1], hour=23)

    read("a.csv", dated(form, rows), months=months).assert_are(rows)


def test_mixed_orders_are_refused(read):
    text = dated("%m/%d/%Y %H:%M:%S") + dated("%d/%m/%Y %H:%M:%S").partition("\n")[2]

    assert "mixes dates" in read("a_2024-01.csv", text).refusal.problem


LARGE = [*ROWS, trip(500, fare_amount=1234.5, total_amount=1234567.25)]


@pytest.mark.parametrize(
    ("delimiter", "spell"),
    [
        (";", lambda n: str(n).replace(".", ",")),
        (",", lambda n: str(n).replace(".", ",")),
        (";", lambda n: f"{n:,.2f}".translate(str.maketrans(",.", ".,"))),
        (";", lambda n: f"{n:,.2f}".replace(",", "\u00a0").replace(".", ",")),
        (",", lambda n: f"{n:,.2f}"),
        (",", lambda n: f"${n:,.2f} "),
        (",", lambda n: f"{n:.9E}"),
    ],
)
def test_number_spellings_give_the_same_trips(read, delimiter, spell):
    read(
        "a.csv", as_csv(LARGE, delimiter, spell=lambda v: spell(v) if isinstance(v, float) else v)
    ).assert_are(LARGE)


def test_stray_comma_in_a_file_of_points_is_rejected_not_read_as_thousands(read):
    assert read("a.csv", [*ROWS, trip(500, tip_amount="12,5")]).rejections() == [("T001",)]


def test_comma_that_could_be_either_is_refused(read):
    row = {
        name: int(value) if isinstance(value, float) else value for name, value in trip().items()
    }

    assert (
        "'1,250' marks decimals or thousands"
        in read("a.csv", [row | {"total_amount": "1,250"}]).refusal.problem
    )


@pytest.mark.parametrize(("typo", "unclear"), [("12,5", "1.250"), ("12.5", "1,250")])
def test_one_row_does_not_choose_the_decimal_mark(read, typo, unclear):
    rows = [{n: int(v) if isinstance(v, float) else v for n, v in row.items()} for row in trips(9)]
    rows[0]["tip_amount"], rows[1]["trip_distance"] = typo, unclear

    assert f"{unclear!r} marks decimals or thousands" in read("a.csv", rows).refusal.problem


def test_whole_numbers_with_a_point_do_not_outvote_decimal_commas(read):
    """A workbook has its numbers so, beside text that it could not convert."""

    def spell(value):
        return str(value).replace(".", ",") if isinstance(value, float) and value % 1 else value

    read("a.csv", as_csv(trips(20, extra=0.5), spell=spell)).assert_are(trips(20))


def test_file_with_both_marks_takes_no_decimals_for_thousands(read):
    rows = [*trips(9), trip(9, trip_distance=1.125)]
    commas = as_csv(trips(range(20, 60)), ";").replace(".", ",")

    found = read("a.csv", commas + as_csv(rows, ";"))

    assert "the point in '1.125'" in found.refusal.problem


@pytest.mark.parametrize("word", ["NULL", "null", "NA", "N/A", "NaN", "None", "\\N", " "])
def test_null_spelled_out_is_null(read, word):
    read(
        "a.csv", trips(3, passenger_count=word, tip_amount=word, store_and_fwd_flag=word)
    ).assert_are(trips(3, passenger_count=None))


@pytest.mark.parametrize(
    "text", ["epoch", "infinity", "2024-02-30 10:00:00", "2024-01-05 13:00:00 PM", "12345"]
)
def test_what_is_no_time_is_rejected(read, text):
    assert read("a.csv", [trip(0), trip(1, **{PICKUP: text})]).rejections() == [("R001",)]


def test_a_day_20_is_not_taken_for_the_start_of_a_year(read):
    rows = on_days([20, 20, 20])

    read("a_2024-01.csv", dated(lambda t: f"20-1-2024 {t:%H:%M:%S}", rows)).assert_are(rows)


ODD_VALUES = ["", "NULL", "$4.50", " 2 ", "1.5", "1e2", "nan", "cash", "yes", "x", "99999999999"]
ODD_VALUES += ["2024-01-05 03:04:05 PM", "epoch", "45300.5", "0001-01-01 00:00:00"]


@pytest.mark.parametrize("seed", range(8))
def test_a_small_files_shorter_query_judges_as_the_whole_one_does(tmp_path, seed):
    chance, rows, contract = random.Random(seed), trips(20), load_contracts()["yellow"]
    for name in chance.sample(sorted(rows[0]), 2 * seed):
        chance.choice(rows[1:])[name] = chance.choice(ODD_VALUES)

    with sql.connect() as db:
        sql.define_reading_macros(db)
        _, raw = read_file(db, write(tmp_path / "a.csv", as_csv(rows)), contract)
        whole = TypedRows(raw, contract, Spelling(), in_utc=seed % 3 == 0, months=["2024-01"])
        short = whole.fitted(db)
        found, expected = (db.sql(one.judged()).order("raw_id") for one in (short, whole))

        assert len(short.judged()) < len(whole.judged())
        assert (found.description, found.fetchall()) == (expected.description, expected.fetchall())
