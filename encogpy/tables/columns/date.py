"""Columns of dates, which become a trend and places in the calendar's cycles."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.nn.novelty import held_trend
from encogpy.support.arrays import Floats
from encogpy.tables.columns.column import Column, Decision, require_sound
from encogpy.tables.columns.forms import CYCLE_LEAD, Calendar, Stored
from encogpy.tables.columns.ignored import CONSTANT, EMPTY, left_out
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import other_uses
from encogpy.tables.dates import ORDERS, SECONDS_A_DAY, read_dates
from encogpy.tables.table import ARRAY, Table

# Their periods, in days.
_CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
# A date is a stray if it lies beyond the middle nine tenths by this many times their span.
_STRAY = 5


@dataclass(frozen=True)
class DateColumn(Column):
    """Days since 1970 become a trend, and for each of the `periods` the place in that cycle, its cosine and its sine.

    The trend is (days - center) / scale, and stands still beyond ±1, which are the first and the last training date.
    `order` says whether the day or the month came first, if the training dates showed it. `has_late_strays` is known
    only while fitting: some training dates were left out of the span, far after it.
    """

    center: float = 0.0
    scale: float = 1.0
    periods: tuple[float, ...] = ()
    order: str = ""
    has_late_strays: bool = field(default=False, compare=False)

    kind = "date"
    purpose = "its dates"
    keeps_gaps = True

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Datetimes, and texts that are mostly dates."""
        return raw.holds_dates

    @classmethod
    def fit(cls, raw: RawColumn) -> Decision:
        """Find the span of the training dates, and the cycles that they show."""
        days, order = read_dates(raw.table, raw.index, advice=other_uses())
        days = days[raw.training]
        distinct = np.unique(days[~np.isnan(days)])
        if len(distinct) < 2:
            return left_out(raw.name, CONSTANT if len(distinct) else EMPTY)
        latest, distinct = distinct[-1], _without_strays(distinct)
        first, span = float(distinct[0]), float(distinct[-1] - distinct[0])
        cycles = {name: period for name, period in _CYCLES.items() if _show_cycle(distinct, period)}

        ends = " to ".join(str(np.datetime64(math.floor(end), "D")) for end in distinct[[0, -1]])
        uses = ", ".join(["a trend", *(f"the time of {name}" for name in cycles)])
        remark = f"{ends}, {order}; as {uses}" if order else f"{ends}; as {uses}"
        column = cls(raw.name, first + span / 2, span / 2, tuple(cycles.values()), order, bool(latest > distinct[-1]))
        return Decision(column, remark)

    @classmethod
    def why_left_out(cls, raw: RawColumn) -> str:
        """It holds dates."""
        return "dates"

    @property
    def width(self) -> int:
        """It makes an input for the trend, and three for each cycle."""
        return 1 + 3 * len(self.periods)

    @property
    def years(self) -> float:
        """The span of the training dates in years, or 0 if the time of year is no input."""
        return 2 * self.scale / _CYCLES["year"] if _CYCLES["year"] in self.periods[:1] else 0.0

    def read(self, table: Table, index: int, notes: list[str]) -> NDArray[Any]:
        """The days since 1970, with NaN where a date is missing. An array may hold those in the place of dates."""
        has_days = table.source == ARRAY and table.kind(index) != "M" and not table.reading(index).dirty.any()
        days = table.numbers(index) if has_days else read_dates(table, index, self.order).days
        self.note_missing(np.isnan(days), "median", notes)
        return days

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """Write the trend, and then each cycle."""
        out[0] = held_trend((values - self.center) / self.scale)
        for first, period in zip(range(1, self.width, 3), self.periods, strict=True):
            place = values / period - np.floor((values + CYCLE_LEAD) / period)
            out[first : first + 3] = place, np.cos(2 * math.pi * place), np.sin(2 * math.pi * place)

    def decode(self, inputs: Floats) -> NDArray[Any]:
        """The days that the trend stands for."""
        return inputs[:, 0] * self.scale + self.center

    def grid(self, inputs: Floats, values: NDArray[Any] | None) -> NDArray[Any]:
        """Dates between the early and the late ones of the rows."""
        return np.asarray(np.rint(super().grid(inputs, values) * SECONDS_A_DAY).astype("datetime64[s]"))

    def stored(self) -> Stored:
        """Its trend, its periods and its order."""
        return Stored(
            self.name, self.kind, self.center, self.scale, numbers=self.periods, date_order=self.order, keeps_gaps=True
        )

    @classmethod
    def from_stored(cls, stored: Stored) -> Column:
        """Read back a column whose periods are above 0."""
        has_cycles = all(period > 0 for period in stored.numbers)
        require_sound(stored, stored.keeps_gaps and has_cycles and stored.date_order in ORDERS)
        require_sound(stored, not stored.categories)
        return cls(stored.name, stored.center, stored.scale, stored.numbers, stored.date_order)

    @property
    def identity(self) -> tuple[object, ...]:
        """It has the periods and the order even where those are empty."""
        return (self.name, self.kind, self.center, self.scale, (), (), self.periods, self.order)

    def exported(self) -> Calendar:
        """Its trend and its periods."""
        return Calendar(self.center, self.scale, self.periods)


def _without_strays(days: Floats) -> Floats:
    """Leave out far dates. One 9999-12-31 would squeeze the trend of all other rows into a point."""
    low, high = np.quantile(days, [0.05, 0.95], method="nearest")
    reach = _STRAY * (high - low)
    return days.compress((days >= low - reach) & (days <= high + reach))


def _show_cycle(days: Floats, period: float) -> bool:
    """Whether distinct days in order span a cycle, in steps that are fine enough to follow it.

    Monthly rows fall on any day of the week, but those say nothing. Sparse times of day still do.
    """
    has_times_of_day = period == 1 and len(np.unique(np.round(days % 1, 4))) > 2
    return bool(days[-1] - days[0] >= period and (np.median(np.diff(days)) < period / 2 or has_times_of_day))
