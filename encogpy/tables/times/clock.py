"""The steps of a series' time: found from its rows, counted, and carried on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.times.moments import DAY, EPOCH, Moments

UNITS = NUMBER, MILLISECOND, MONTH = "number", "millisecond", "month"
HOUR_LENGTH, DAY_LENGTH = 3_600_000, 86_400_000
WEEK_LENGTH = 7 * DAY_LENGTH
# A time is on its step within the first of these proportions of a step, and still counts for it within the second.
JITTER, TOLERANCE = 0.05, 0.3
# Monday to Friday, in the week of 1970-01-01, which was a Thursday.
BUSINESS_DAYS = (0, 1, 4, 5, 6)
_YEAR_LENGTH = 365.2425 * DAY_LENGTH
_LENGTHS = {
    "week": WEEK_LENGTH,
    "day": DAY_LENGTH,
    "hour": HOUR_LENGTH,
    "minute": 60_000,
    "second": 1000,
    "millisecond": 1,
    "microsecond": 1e-3,
    "nanosecond": 1e-6,
}
_LONGEST_SEASON = 700
_SHORTEST_CYCLE = 20


@dataclass(frozen=True)
class Clock:
    """A step is `step` of the `unit`, and a tick is a moment in steps.

    Attributes
    ----------
    unit, step
        One of `UNITS`, and how many of it make a step. Half a month is a step too.
    slots
        If there are times that the series never have, the steps of a week that they do have, or the months of a year.
        Ticks count only those.
    origin
        The moment of tick 0, in milliseconds since 1970.
    anchor
        pandas' offset for the day that stands for a month, such as its last. With None, each series keeps its own.
    """

    unit: str = NUMBER
    step: float = 1.0
    slots: tuple[int, ...] = ()
    origin: float = 0.0
    anchor: Any = None

    def __str__(self) -> str:
        if self.unit == NUMBER:
            return f"{self.step:g}"
        if self.slots == BUSINESS_DAYS and self.step == DAY_LENGTH:
            return "1 business day"
        counts = {MONTH: self.step} if self.unit == MONTH else {name: self.step / _LENGTHS[name] for name in _LENGTHS}
        name = next((name for name, count in counts.items() if count >= 1 and round(count, 6) % 1 == 0), [*counts][-1])
        turn = "year" if self.unit == MONTH else "week"
        return f"{counts[name]:,g} {name}{'s' * (counts[name] != 1)}" + f" ({len(self.slots)} a {turn})" * bool(
            self.slots
        )

    @property
    def length(self) -> float:
        """A step's mean length in milliseconds, or as a plain number."""
        return self.step * _YEAR_LENGTH / 12 if self.unit == MONTH else self.step

    @property
    def is_within_days(self) -> bool:
        """Whether its steps are shorter than a day."""
        return self.unit == MILLISECOND and self.step < 0.9 * DAY_LENGTH

    @property
    def turn(self) -> int:
        """The steps in which opening times repeat, closed ones included: a week's, or a year's months. Otherwise 0."""
        if self.unit == MILLISECOND and DAY_LENGTH % self.step == 0 and self.step >= _LENGTHS["minute"]:
            return round(WEEK_LENGTH / self.step)
        return 12 if (self.unit, self.step) == (MONTH, 1) else 0

    @cached_property
    def _origin(self) -> np.datetime64:
        """The origin as a moment."""
        return EPOCH + np.timedelta64(round(self.origin * 1000), "us")

    def plain_ticks(self, moments: Moments) -> Floats:
        """Moments in steps, closed ones included."""
        if self.unit == NUMBER:
            return np.asarray(moments / self.step)
        if self.unit == MILLISECOND:
            return np.asarray((moments - self._origin) / np.timedelta64(1, "ms") / self.step)
        shifted = EPOCH + (moments - self._origin)
        months = shifted.astype("M8[M]")
        is_second_half = (self.step < 1) & (shifted - months >= 15 * DAY)
        return np.asarray((months.astype(np.float64) + is_second_half / 2) / self.step)

    def whole_ticks(self, moments: Moments) -> Integers:
        """The step that each moment lies in, closed ones included."""
        return np.asarray(np.floor(self.plain_ticks(moments) + JITTER * self.is_within_days), np.intp)

    def ticks(self, moments: Moments) -> Floats:
        """Moments in steps, and NaN for those that are closed."""
        if not self.slots:
            return self.plain_ticks(moments)
        turns, places = np.divmod(self.whole_ticks(moments), self.turn)
        ranks = np.full(self.turn, np.nan)
        ranks[list(self.slots)] = np.arange(len(self.slots))
        return np.asarray(turns * len(self.slots) + ranks[places])

    def after(self, moments: Moments, steps: Integers) -> Moments:
        """The moments so many steps on. The arguments are broadcast."""
        if self.slots:
            turns, ranks = np.divmod(self.ticks(moments).astype(np.intp) + steps, len(self.slots))
            steps = turns * self.turn + np.array(self.slots)[ranks] - self.whole_ticks(moments)
        if self.unit == NUMBER:
            return np.asarray(moments + steps * self.step)
        if self.unit == MILLISECOND:
            unit, scale = ("us", 1e3) if round(self.step * 1e3, 6) % 1 == 0 else ("ns", 1e6)
            return np.asarray(moments + (steps * round(self.step * scale)).astype(f"m8[{unit}]"))
        return self._months_after(moments, steps)

    def _months_after(self, moments: Moments, steps: Integers) -> Moments:
        """The moments so many steps of months on, on the anchor's day or else on their own."""
        import pandas

        shift = self._origin - EPOCH
        days, months = (moments - shift).astype("M8[D]"), (moments - shift).astype("M8[M]")
        later = months + np.ceil(steps * self.step).astype("m8[M]")
        one_month = np.timedelta64(1, "M")
        if self.anchor is None or not later.size:
            same_days = np.minimum(later + (days - months), (later + one_month).astype("M8[D]") - DAY)
            return np.asarray(moments + (same_days - days))
        first, last = (end.astype("M8[s]") for end in (later.min() - 2 * one_month, later.max() + 3 * one_month))
        anchored = np.asarray(pandas.date_range(first, last, freq=self.anchor, unit="s"))
        found = np.searchsorted(self.plain_ticks(anchored), self.plain_ticks(moments) + steps - 1e-6)
        return np.asarray(moments + (anchored[found] - moments.astype("M8[D]")))

    def anchored_as(self, moments: Moments) -> "Clock":
        """The clock whose months fall on the day that these do: the last, the first working day, or the like."""
        import pandas
        from pandas import offsets

        if self.unit != MONTH:
            return self
        days = pandas.DatetimeIndex(np.unique(moments.astype("M8[D]"))[-60:])
        weekday = days[-1].weekday()
        anchors = [offsets.MonthEnd(), None, offsets.BMonthEnd(), offsets.BMonthBegin()]
        anchors += [offsets.LastWeekOfMonth(weekday=weekday)]
        anchors += [offsets.WeekOfMonth(week=week, weekday=weekday) for week in range(4)]
        if self.step < 1:
            anchors = [offsets.SemiMonthEnd(), offsets.SemiMonthBegin(), offsets.SemiMonthBegin(day_of_month=16)]
        same_day = np.bincount(days.day).max()
        counts = [same_day if anchor is None else sum(map(anchor.is_on_offset, days)) for anchor in anchors]
        is_followed = max(counts) >= 0.75 * len(days) or self.step < 1
        return replace(self, anchor=anchors[np.argmax(counts)] if is_followed else None)

    def _steps_in(self, length: float) -> float | None:
        """The ticks in an hour, a day or a longer time. None if the open hours or days differ in that."""
        if not self.slots:
            return length / self.step
        if length >= WEEK_LENGTH:
            return len(self.slots) * length / WEEK_LENGTH
        _, counts = np.unique(np.array(self.slots) * self.step // length, return_counts=True)
        return float(counts[0]) if np.all(counts == counts[0]) else None

    @property
    def seasons(self) -> list[int]:
        """The seasons that the calendar suggests, in steps, and the shortest first."""
        seasons: list[float | None] = [len(self.slots) or 12 / self.step] if self.unit == MONTH else []
        if self.unit == MILLISECOND:
            lengths = [HOUR_LENGTH] if self.step < 5 * _LENGTHS["minute"] else []
            lengths += [DAY_LENGTH, WEEK_LENGTH] + [52 * WEEK_LENGTH] * (self.step >= WEEK_LENGTH)
            seasons = [self._steps_in(length) for length in lengths]
        return sorted({int(steps) for steps in seasons if steps and steps % 1 == 0 and 1 < steps <= _LONGEST_SEASON})

    @property
    def cycles(self) -> list[float]:
        """The calendar's periods that are long enough to be taken as smooth waves, in steps."""
        lengths = [DAY_LENGTH, WEEK_LENGTH, _YEAR_LENGTH] if self.unit == MILLISECOND else []
        return [steps for steps in map(self._steps_in, lengths) if steps and steps >= _SHORTEST_CYCLE]


def is_between_steps(intervals: Floats, tolerance: float = TOLERANCE) -> Flags:
    """Which intervals, in steps, are not near a whole number above 0."""
    return np.asarray(~(np.abs(intervals - np.maximum(np.rint(intervals), 1)) <= tolerance))
