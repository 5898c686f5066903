from datetime import datetime

import pytest

from taxi_assets_tests.trips import DROPOFF, PICKUP, as_csv, trip, trips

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
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%Y-%m-%d %H:%M:%S UTC",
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
