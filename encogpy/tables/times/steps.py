"""Finding a series' step, and the times that it never has, whatever a few stray rows say."""

from dataclasses import replace

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.times.clock import (
    BUSINESS_DAYS,
    DAY_LENGTH,
    HOUR_LENGTH,
    JITTER,
    MILLISECOND,
    MONTH,
    NUMBER,
    WEEK_LENGTH,
    Clock,
    is_between_steps,
)
from encogpy.tables.times.moments import DAY, EPOCH, Moments

# The steps that a jittering clock is meant to have, in milliseconds.
_ROUND_STEPS = np.array(
    [count * length for length in (1, 1000, 60_000) for count in (1, 2, 5, 10, 15, 20, 30, 50, 100, 200, 250, 500)]
    + [hours * HOUR_LENGTH for hours in (1, 2, 3, 4, 6, 8, 12, 24, 168)]
)
# A time is closed if rows that lack at random would leave it so empty with a smaller chance than this.
_CHANCE = 0.01
# With more steps than this for each time, the rows are too sparse to show opening times.
_MOST_STEPS_PER_TIME = 50


def intervals_of(values: Moments, series: Integers) -> Floats:
    """The times from one row of a series to its next, where they differ. Those of datetimes are in milliseconds."""
    order = np.lexsort([values, series])
    intervals = np.diff(values[order])[np.diff(series[order]) == 0]
    intervals = intervals / np.timedelta64(1, "ms") if values.dtype.kind == "M" else intervals
    return np.asarray(intervals[intervals > 0], np.float64)


def find_step(moments: Moments, series: Integers) -> Clock:
    """The clock with the unit and the step of these moments, and no closed times. `series` has each one's series."""
    intervals = intervals_of(moments, series)
    if moments.dtype.kind != "M":
        return Clock(NUMBER, _usual_step(intervals))
    if not len(intervals):
        return Clock(MILLISECOND, DAY_LENGTH)
    if months := _find_months(np.unique(moments.astype("M8[D]")), np.rint(intervals / DAY_LENGTH)):
        return replace(months, step=months.step * _usual_step(intervals_of(months.plain_ticks(moments), series)))
    step = _usual_step(intervals, _ROUND_STEPS)
    # A float cannot count such short steps from 1970.
    origin = (moments.min().astype("M8[D]") - EPOCH) / np.timedelta64(1, "ms") if step < 1 else 0
    return Clock(MILLISECOND, step, origin=float(origin))


def _usual_step(intervals: Floats, round_steps: Floats | None = None) -> float:
    """The longest step that the intervals are multiples of, but for a few. Failing that, their median."""
    if not len(intervals):
        return 1.0
    steps = np.quantile(intervals, [0.5, 0.1, 0], method="lower").tolist()
    strays = min(2, len(intervals) // 5) + len(intervals) // 100
    values, counts = np.unique(intervals, return_counts=True)
    # Mondays, Wednesdays and Fridays are days, though none follows another.
    common = values[counts > 1]
    if len(common) and np.all((common % 1 == 0) & (common < 2**53)):
        divisor = float(np.gcd.reduce(common.astype(np.int64)))
        steps += [divisor] * (10 * divisor >= steps[0])
    if round_steps is not None and 2 * counts.max() < len(intervals):
        nearest = round_steps[np.argmin(np.abs(np.log(round_steps / steps[0])))]
        if abs(steps[0] / nearest - 1) < (0.15 if nearest >= DAY_LENGTH else 0.03):
            steps[0] = float(nearest)

    def suits(step: float) -> bool:
        is_near, is_off = is_between_steps(intervals / step, JITTER), is_between_steps(intervals / step)
        return bool(is_near.sum() <= strays or (is_near.mean() <= 0.25 and is_off.sum() <= strays))

    return float(f"{next(filter(suits, steps), steps[0]):.12g}")


def _find_months(days: Moments, intervals: Floats) -> Clock | None:
    """The clock of single or half months, if distinct days with these intervals in days follow the months."""
    short = np.quantile(intervals, 0.25, method="lower")
    if short < 13 or 17 < short < 24:
        return None
    in_month = (days - days.astype("M8[M]")) // DAY + 1
    is_end = (days + DAY).astype("M8[M]") != days.astype("M8[M]")
    has_one_day = max(np.bincount(in_month).max(), is_end.sum()) >= 0.75 * len(days)
    if not has_one_day and np.mean(intervals % short == 0) >= (0.9 if short % 7 else 0.75):
        return None
    if short <= 17:
        # The 15th is the second date of its month if the other is the 1st.
        is_late = np.mean(in_month <= 5) > np.mean(in_month >= 25)
        return Clock(MONTH, 0.5, origin=-4.0 * DAY_LENGTH * is_late)
    # Months of four and five weeks end on either side of the calendar's.
    straddles = np.all((in_month <= 7) | (in_month >= 22)) and np.any(in_month <= 7) and np.any(in_month >= 22)
    return Clock(MONTH, origin=float(WEEK_LENGTH * straddles))


def with_opening_times(clock: Clock, moments: Moments) -> Clock:
    """The clock that skips the hours, the weekdays or the months which these moments never have."""
    if not clock.turn or not len(moments):
        return clock
    seen = np.unique(clock.whole_ticks(moments))
    if seen[-1] - seen[0] > _MOST_STEPS_PER_TIME * len(seen):
        return clock
    ticks = np.arange(seen[0], seen[-1] + 1)
    has_row = np.isin(ticks, seen)
    is_open = np.ones(clock.turn, np.bool_)
    slots = np.arange(clock.turn)
    if clock.unit == MILLISECOND:
        # Whole weekdays and times of day show sooner than each step of the week does.
        per_day = clock.turn // 7
        days = np.unique(ticks // per_day)
        has_day = np.isin(days, seen // per_day)
        is_open &= ~never_filled(days % 7, has_day, 7)[slots // per_day]
        if len(days) > 14 and np.array_equal(np.unique(days[has_day] % 7), BUSINESS_DAYS):
            is_open &= np.isin(slots // per_day, BUSINESS_DAYS)
        counted = has_day[ticks // per_day - days[0]]
        is_open &= ~never_filled(ticks[counted] % per_day, has_row[counted], per_day)[slots % per_day]
    counted = is_open[ticks % clock.turn]
    is_open &= ~never_filled(ticks[counted] % clock.turn, has_row[counted], clock.turn)
    return clock if is_open.all() or not is_open.any() else replace(clock, slots=tuple(slots[is_open].tolist()))


def never_filled(slots: Integers, is_filled: Flags, count: int) -> Flags:
    """Which of `count` recurring slots are empty but for strays, beyond chance. The arrays follow the steps."""
    passes, filled = np.bincount(slots, minlength=count), np.bincount(slots[is_filled], minlength=count)
    # A slot that was filled the last two times has newly opened.
    is_new = np.bincount(slots[-2 * count :], is_filled[-2 * count :], count) >= 2
    is_empty = (filled <= np.maximum(passes // 20, passes >= 8)) & (passes > 1) & ~is_new
    others = is_filled[~is_empty[slots]]
    lacking = (len(others) - others.sum() + 1) / (len(others) + 2)
    log_chance = np.log(count) + (passes - filled) * np.log(lacking) + filled * np.log(np.maximum(passes, 1))
    return np.asarray(is_empty & (log_chance < np.log(_CHANCE)))
