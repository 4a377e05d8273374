"""The steps of a series' time: found from its rows, counted, and carried on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.contents import holds_dates
from encogpy.tables.dates import days_of_digits, read_dates
from encogpy.tables.table import Table

UNITS = NUMBER, MILLISECOND, BUSINESS_DAY, MONTH, MONTH_END = (
    "number",
    "millisecond",
    "business day",
    "month",
    "month end",
)
# The order of dates that are whole numbers, as in 20241231 or 202412.
DIGITS = "digits"
_DAY = 86_400_000
_ONE_DAY = np.timedelta64(1, "D")
_ONE_MONTH = np.timedelta64(1, "M")
_LENGTHS = {"week": 7 * _DAY, "day": _DAY, "hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
_YEAR = 365.2425 * _DAY
_BUSINESS_YEAR = 365.2425 * 5 / 7
_LONGEST_SEASON = 700
_SHORTEST_CYCLE = 20
# A time may be off by this proportion of a step.
_JITTER = 0.05


def _dates(moments: Floats) -> NDArray[np.datetime64]:
    """Milliseconds since 1970 as datetimes."""
    return moments.astype(np.int64).astype("M8[ms]")


def zone_of(table: Table, index: int) -> Any:
    """The time zone of a column of datetimes, or None."""
    return getattr(table.columns[index].dtype, "tz", None)


@dataclass(frozen=True)
class Clock:
    """A moment is a plain number, or milliseconds since 1970. A step is `step` of the `unit`."""

    unit: str = NUMBER
    step: float = 1.0
    order: str = ""

    def __str__(self) -> str:
        if self.unit == NUMBER:
            return f"{self.step:g}"
        name = MONTH if self.unit == MONTH_END else self.unit
        count = round(self.step)
        if self.unit == MILLISECOND:
            name, count = next((unit, count // length) for unit, length in _LENGTHS.items() if count % length == 0)
        return f"{count:,} {name}{'s' * (count > 1)}"

    @property
    def ignores_summer_time(self) -> bool:
        """Whether its steps are shorter than a day, and so run in UTC."""
        return self.unit == MILLISECOND and self.step < 0.9 * _DAY

    def moments(self, table: Table, index: int) -> Floats:
        """The moment of each row, from a table's column of times.

        Raises
        ------
        DataError
            If a row has none, or the column is not written as this clock's was.
        """
        if self.unit == NUMBER and table.kind(index) == "M":
            raise table.fault(index, 0, "is a date, and the forecaster has learned this column as numbers.")
        if self.unit == NUMBER or (self.order == DIGITS and not holds_dates(table, index)):
            moments = table.numbers(index, "A time is a date or a number.")
            if self.order == DIGITS and not np.isnan(moments).any():
                if (days := days_of_digits(moments)) is None:
                    raise table.fault(index, 0, "or a later time is not a date such as 20241231.")
                moments = days * _DAY
        else:
            in_utc = self.ignores_summer_time and zone_of(table, index) is not None
            order = "" if self.order == DIGITS else self.order
            moments = np.rint(read_dates(table, index, order, in_utc=in_utc).days * _DAY)
        if (is_missing := np.isnan(moments)).any():
            raise table.fault(index, int(np.argmax(is_missing)), "is no time, and every row needs one.")
        return moments

    def ticks(self, moments: Floats) -> Floats:
        """In steps. A moment that the unit does not have, such as a Sunday among business days, lies between two."""
        if self.unit in (MONTH, MONTH_END):
            return _dates(moments).astype("M8[M]").astype(np.float64) / self.step
        if self.unit == BUSINESS_DAY:
            days = _dates(moments).astype("M8[D]")
            return np.asarray(np.busday_count(np.datetime64(0, "D"), days) - 0.5 * ~np.is_busday(days), np.float64)
        return moments / self.step

    def after(self, moments: Floats, steps: Integers) -> NDArray[Any]:
        """The moments so many steps on, as a table would hold them."""
        if self.unit == NUMBER:
            later = moments + steps * self.step
            return later.astype(np.int64) if np.all((later % 1 == 0) & (np.abs(later) < 2**53)) else later
        if self.unit == MILLISECOND:
            return _dates(moments + steps * self.step)
        dates = _dates(moments)
        days, months = dates.astype("M8[D]"), dates.astype("M8[M]")
        if self.unit == BUSINESS_DAY:
            return np.asarray(np.busday_offset(days, steps) + (dates - days))
        later_months = months + steps * round(self.step) * _ONE_MONTH
        ends = (later_months + _ONE_MONTH).astype("M8[D]") - _ONE_DAY
        same_days = later_months.astype("M8[D]") + (days - months.astype("M8[D]"))
        return np.asarray((ends if self.unit == MONTH_END else np.minimum(same_days, ends)) + (dates - days))

    @property
    def seasons(self) -> list[int]:
        """The seasons that the calendar suggests, in steps, and the shortest first."""
        lengths = {MONTH: [12], MONTH_END: [12], BUSINESS_DAY: [5]}.get(self.unit, [])
        if self.unit == MILLISECOND:
            lengths = [_LENGTHS["hour"]] if self.step < 5 * _LENGTHS["minute"] else []
            lengths += [_DAY, 7 * _DAY]
            if self.step >= 7 * _DAY:
                lengths.append(52 * 7 * _DAY)
        seasons = [round(length / self.step) for length in lengths if length % self.step == 0]
        return [season for season in seasons if 1 < season <= _LONGEST_SEASON]

    @property
    def cycles(self) -> list[float]:
        """The calendar's periods that are long enough to be taken as smooth waves, in steps."""
        lengths = {MILLISECOND: [_DAY, 7 * _DAY, _YEAR], BUSINESS_DAY: [_BUSINESS_YEAR]}.get(self.unit, [])
        return [length / self.step for length in lengths if length / self.step >= _SHORTEST_CYCLE]


def is_between_steps(intervals: Floats) -> Flags:
    """Which intervals, in steps, are not a whole number above 0."""
    return np.asarray(np.abs(intervals - np.maximum(np.rint(intervals), 1)) > _JITTER)


def _with_step(clock: Clock, moments: Floats, is_same_series: Flags) -> Clock:
    """The clock whose step is the usual interval, unless that is itself a run of missing periods."""
    intervals = np.diff(clock.ticks(moments))[is_same_series]
    if not len(intervals := intervals[intervals > 0]):
        return clock
    steps = np.quantile(intervals, [0.5, 0.1], method="lower").tolist()
    step = next((step for step in steps if not is_between_steps(intervals / step).any()), steps[0])
    return replace(clock, step=float(f"{step:.12g}"))


def clock_of(table: Table, index: int, series: Integers) -> Clock:
    """Find the unit and the step of a column of times. `series` has each row's series.

    Raises
    ------
    DataError
        If a row has no time.
    """
    clock = Clock()
    if holds_dates(table, index):
        clock = Clock(MILLISECOND, order=read_dates(table, index).order)
    elif days_of_digits(clock.moments(table, index)) is not None:
        clock = Clock(MILLISECOND, order=DIGITS)
    moments = clock.moments(table, index)
    order = np.lexsort([moments, series])
    is_same_series = np.diff(series[order]) == 0
    found = _with_step(clock, moments[order], is_same_series)
    if found.unit == NUMBER or found.ignores_summer_time:
        return found

    moments = found.moments(table, index)[order]
    found, days = _with_step(clock, moments, is_same_series), _dates(moments).astype("M8[D]")
    if found.step == _DAY and np.is_busday(days).all() and np.ptp(moments) > 14 * _DAY:
        return replace(clock, unit=BUSINESS_DAY)
    months = days.astype("M8[M]")
    are_ends = np.all((days + _ONE_DAY).astype("M8[M]") != months)
    is_one_day = len(np.unique(days - months.astype("M8[D]"))) == 1
    is_regular = not np.any(np.diff(moments)[is_same_series] % found.step)
    if found.step >= 27 * _DAY and (are_ends or is_one_day or not is_regular):
        return _with_step(replace(clock, unit=MONTH_END if are_ends else MONTH), moments, is_same_series)
    return found
