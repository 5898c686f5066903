"""Finding the order of day, month and year in dates that are all numbers, such as 01/02/24."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, get_args

from taxi_assets import sql
from taxi_assets.errors import Cause, Refusal
from taxi_assets.readers.source_file import LEAST_ROWS, is_noise

DateOrder = Literal["month_first", "day_first", "year_first"]
ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
UNCLEAR_DATES_ARE_REJECTED = "dates that could be read in two ways are rejected"

_BEYOND_TYPOS = 0.25  # of the dates


@dataclass(frozen=True)
class KnownMonths:
    possible: Sequence[str]  # the fleet's
    named: str | None  # in the file's name
    on_record: Collection[str] = ()  # those that the file went to, if it was loaded before


@dataclass(frozen=True)
class _Day:
    text: str
    rows: int
    readings: dict[DateOrder, date]  # only those that are possible
    near_its_partner: list[DateOrder]


@dataclass(frozen=True)
class Dates:
    """The dates of one column that need an order."""

    db: sql.Duck
    relation: str
    column: str
    months: KnownMonths
    days: list[_Day]

    @classmethod
    def read(
        cls, db: sql.Duck, relation: str, column: str, months: KnownMonths, partner: str = "NULL"
    ) -> "Dates":
        """`partner` is another time of the same trip."""
        query = sql.render(
            "duckdb/date_orders", relation=relation, column=column, partner=partner, orders=ORDERS
        )
        possible, days = set(months.possible), []
        for text, rows, dates, near in db.execute(query).fetchall():
            readings = {
                order: day
                for order, day in zip(ORDERS, dates, strict=True)
                if day and _month(day) in possible
            }
            if any(dates):
                days.append(_Day(text, rows, readings, near))
        return cls(db, relation, column, months, days)

    def order(self, partner: str) -> tuple[DateOrder | None, str]:
        """The order, and the decision in words. Raises a refusal if too little shows it."""
        rows, among = _rows(self.days), sql.count(self.db, self.relation)
        are_few = 2 * rows < among and is_noise(rows, among)
        recorded = self.months.on_record
        if recorded and not are_few:
            order = self._order_on_record(partner)
            return order, f"dates are {_in_words(order)}, as when it was first loaded"
        try:
            order, why = self._shown_order(partner)
        except Refusal:
            if not are_few:
                raise
            return None, UNCLEAR_DATES_ARE_REJECTED
        if not recorded:
            self._refuse_if_half_converted(order)
        return order, f"dates are {_in_words(order)}, {why}"

    def _order_on_record(self, partner: str) -> DateOrder:
        fit = {o: (self._rows_in(self.months.on_record, o), self._read_by(o)) for o in ORDERS}
        tied = [order for order in ORDERS if fit[order] == max(fit.values())]
        return next(iter(self._whole_trips(tied, partner) if len(tied) > 1 else tied))

    def _shown_order(self, partner: str) -> tuple[DateOrder, str]:
        best = max(ORDERS, key=lambda one: (self._rows_as_named(one), self._read_by(one)))
        rivals = [order for order in ORDERS if order != best and self._read_by(order)]
        for rival in rivals:
            self._refuse_if_mixed(best, rival)
        if open_to := [rival for rival in rivals if not self._rules_out(best, rival)]:
            order = self._order_of_whole_trips([best, *open_to], partner)
            return order, "since that keeps each trip's dropoff close to its pickup"
        return best, self._why(best, rivals)

    def _read_by(self, order: DateOrder) -> int:
        return sum(day.rows for day in self.days if order in day.readings)

    def _rows_in(self, months: Collection[str | None], order: DateOrder) -> int:
        return sum(
            day.rows
            for day in self.days
            if order in day.readings and _month(day.readings[order]) in months
        )

    def _rows_as_named(self, order: DateOrder) -> int:
        """The rows in the month of the file's name, if they are most of them."""
        rows = self._rows_in([self.months.named], order)
        return rows if 2 * rows >= _rows(self.days) else 0

    def _months_by(self, order: DateOrder) -> set[str]:
        return {_month(day.readings[order]) for day in self.days if order in day.readings}

    def _only(self, order: DateOrder, rival: DateOrder) -> list[_Day]:
        return [day for day in self.days if order in day.readings and rival not in day.readings]

    def _at_stake(self, orders: Collection[DateOrder]) -> list[_Day]:
        return [
            day
            for day in self.days
            if len({day.readings[order] for order in orders if order in day.readings}) > 1
        ]

    def _rules_out(self, best: DateOrder, rival: DateOrder) -> bool:
        if self._rows_as_named(best) > self._rows_as_named(rival):
            return True
        lead = self._read_by(best) - self._read_by(rival)
        if not self._at_stake([best, rival]):
            return lead > 0
        # A few dates may be typos, so they count only if their order also keeps the file together.
        is_closer = len(self._months_by(best)) < len(self._months_by(rival))
        return lead >= LEAST_ROWS and (is_closer or lead >= _BEYOND_TYPOS * _rows(self.days))

    def _why(self, best: DateOrder, rivals: list[DateOrder]) -> str:
        if not rivals:
            return f"since {self.days[0].text} can be nothing else"
        if self._rows_as_named(best):
            return f"since its name says {self.months.named}"
        shown = self._only(best, max(rivals, key=self._read_by))
        return f"since it has dates such as {shown[0].text}"

    def _refuse_if_mixed(self, best: DateOrder, rival: DateOrder) -> None:
        its_own, against = self._only(best, rival), self._only(rival, best)
        if not is_noise(_rows(against), max(_rows(its_own), self._rows_as_named(best))):
            example = its_own[0].text if its_own else f"by its name, {self.months.named}"
            raise Refusal(
                Cause.AMBIGUOUS,
                f"It mixes dates with the {_in_words(best)} ({example}) and with the "
                f"{_in_words(rival)} ({against[0].text}).",
                "Export it with dates as YYYY-MM-DD and load it again.",
            )

    def _whole_trips(self, orders: list[DateOrder], partner: str) -> dict[DateOrder, int]:
        """The trips that end within a day in each order, with the best order first."""
        trips = Dates.read(self.db, self.relation, self.column, self.months, partner).days
        sound = {one: _rows([d for d in trips if one in d.near_its_partner]) for one in orders}
        return dict(sorted(sound.items(), key=lambda item: -item[1]))

    def _order_of_whole_trips(self, orders: list[DateOrder], partner: str) -> DateOrder:
        """In the wrong order, a trip across midnight lasts a month or a year."""
        sound = self._whole_trips(orders, partner)
        first, second, *_ = sound
        unclear = self._at_stake(orders)
        if unclear and sound[first] - sound[second] < LEAST_ROWS:
            parts = sorted(order.removesuffix("_first") for order in unclear[0].readings)
            raise Refusal(
                Cause.AMBIGUOUS,
                f"Too little in it shows whether the {' or the '.join(parts)} comes first in "
                f"{unclear[0].text}.",
                "Put its month in its name as YYYY-MM, or export dates as YYYY-MM-DD, and load "
                "it again.",
            )
        return first

    def _refuse_if_half_converted(self, order: DateOrder) -> None:
        """A spreadsheet of the other order swaps the dates that it can, and leaves the others."""
        left = [day for day in self.days if order in day.readings]
        convertible = [day for day in left if day.readings[order].day <= 12]
        if not is_noise(_rows(convertible), _rows(left)):
            return
        query = sql.render("duckdb/plain_days", relation=self.relation, column=self.column)
        plain: dict[date, int] = dict(self.db.execute(query).fetchall())
        if not is_noise(sum(n for day, n in plain.items() if day.day > 12), sum(plain.values())):
            return
        months = self._months_by(order)
        swaps = {
            day: date(day.year, day.day, day.month) for day in plain if day.month != day.day <= 12
        }
        suspect = [day for day, swapped in swaps.items() if _month(swapped) in months]
        fitting = [day for day in swaps if _month(day) in months]
        if suspect and sum(plain[day] for day in suspect) >= sum(plain[day] for day in fitting):
            raise Refusal(
                Cause.AMBIGUOUS,
                f"A spreadsheet seems to have swapped the day and the month of its days 1 to 12: "
                f"it has {suspect[0]}, which may be {swaps[suspect[0]]}, beside {left[0].text}.",
                "Load the file that it was made from, or import that with its dates as text.",
            )


def _in_words(order: DateOrder) -> str:
    return order.replace("_", " ")


def _month(day: date) -> str:
    return f"{day:%Y-%m}"


def _rows(days: list[_Day]) -> int:
    return sum(day.rows for day in days)
