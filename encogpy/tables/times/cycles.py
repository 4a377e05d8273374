"""Times that start again, such as weeks with no year or hours with no day, which the order of the rows counts on."""

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables.table import Table, shown
from encogpy.tables.times.fields import Field
from encogpy.tables.times.moments import EPOCH, Moments, Times, durations_of
from encogpy.tables.times.parts import DAY, HOUR, PERIOD, SECONDS_IN, TIME_OF_DAY, WEEKDAY
from encogpy.tables.times.periods import MONTH, QUARTER, WEEK

# The numbers in one turn.
_TURNS = {QUARTER: 4, MONTH: 12, WEEK: 52, WEEKDAY: 7, HOUR: 24, TIME_OF_DAY: 24}
_MONTHS_IN = {QUARTER: 3, MONTH: 1}


def read_cycle(table: Table, index: int, field: Field, part: str, series: Integers, *, must_wrap: bool) -> Times | None:
    """Count a field on through its turns. None if it holds plain numbers, which do not start again.

    Raises
    ------
    DataError
        If it starts again, or `must_wrap` as the names of months do, and the rows do not tell which turn each is of.
    """
    values = field.values
    # Days and periods have turns of any length, so they can only be seen to wrap.
    turn = _TURNS.get(part) or (values.max() if part in (DAY, PERIOD) and 4 <= values.max() <= 366 else 0)
    fits_turn = values.min() >= 0 and 0 < values.max() <= turn + (part == WEEK)
    counts = _count_on(values, series, turn) if fits_turn else None
    has_wrapped = counts is not None and bool(np.any(np.abs(counts - values) > 1))
    is_sorted_apart = fits_turn and part in (WEEK, MONTH) and not (has_wrapped or must_wrap) and _is_split(values, turn)
    if (has_wrapped and part not in _TURNS) or (counts is None and must_wrap) or is_sorted_apart:
        raise fault_of_turns(table, index, f"Add a column for the year or the date, or pass {option('ignore')}")
    if not (has_wrapped or must_wrap or part == TIME_OF_DAY):
        return None
    lowest = 0 if part in (HOUR, TIME_OF_DAY) and values.max() < 24 else min(values.min(), 1)

    def write(moments: Moments) -> list[Moments]:
        numbers = _numbers_at(moments, part)
        return [field.write((numbers - lowest) % turn + lowest if fits_turn else numbers)]

    length = _MONTHS_IN.get(part) or 1000 * SECONDS_IN[part]
    if counts is None:
        return Times(_moments_at(values, part), write)
    return Times(_moments_at(counts, part), write, cycle=round(turn * length))


def fault_of_turns(table: Table, index: int, advice: str) -> DataError:
    """The error for a column that starts again, where the rows do not tell how."""
    return DataError(
        f"Column {shown(table.names[index])} of {table.source} starts again, and does not tell which turn each row is "
        f"of. {advice} to go by the rows' order."
    )


def _is_split(values: Floats, turn: float) -> bool:
    """Whether numbers lie at both ends of a turn and far apart, as one winter's weeks do once they are sorted."""
    distinct = np.unique(values)
    return bool(distinct[0] <= 1 and distinct[-1] >= turn and np.diff(distinct).max() > max(turn / 4, 4))


def _moments_at(numbers: Floats, part: str) -> Moments:
    """So many months, weeks or hours after the start of 1970."""
    if part in _MONTHS_IN:
        return (numbers * _MONTHS_IN[part]).astype(np.intp).astype("M8[M]").astype("M8[us]")
    return EPOCH + durations_of(np.round(numbers * SECONDS_IN[part], 6))


def _numbers_at(moments: Moments, part: str) -> Floats:
    """The way back from `_moments_at`."""
    if part in _MONTHS_IN:
        return moments.astype("M8[M]").astype(np.float64) / _MONTHS_IN[part]
    return np.asarray((moments - EPOCH) / np.timedelta64(SECONDS_IN[part], "s"))


def _count_on(values: Floats, series: Integers, turn: float) -> Floats | None:
    """Turn weeks 51, 52, 1, 2 into -1, 0, 1, 2. The newest row may come first. None if the rows run neither way."""
    order = np.argsort(series, kind="stable")
    ordered, is_same_series = values[order], np.diff(series[order]) == 0
    lowest = min(values.min(), 1)

    def advances(earlier: Floats, later: Floats) -> Floats:
        turns = np.maximum(turn, np.floor(earlier - lowest + 1))  # A year may have a week 53.
        return np.asarray((later - earlier + turns * (later < earlier)) * is_same_series)

    forward, backward = advances(ordered[:-1], ordered[1:]), advances(ordered[1:], ordered[:-1])
    steps = forward if forward.sum() <= backward.sum() else -backward
    sizes = np.abs(steps[is_same_series])
    # Nights and weekends may be left out, but most rows follow closely on the one before.
    if len(sizes) and np.mean(sizes <= min(turn / 4, 2 * max(np.median(sizes), 1)) + 1e-9) < 0.7:
        return None
    counts = np.empty(len(values))
    counts[order] = np.append(0, np.cumsum(steps))
    # Numbers that never repeat may as well be out of order, as 1, 10, 11, 12, 2 are.
    is_distinct = len(np.unique(values + 1000 * series)) == len(values)
    if is_distinct and sizes.sum() > (series.max() + 1) * (np.ptp(values) + 1):
        return None
    # Each series' newest row keeps its number, but a week 53 counts as the last of 52.
    newest = np.lexsort([counts, series])[np.cumsum(np.bincount(series)) - 1]
    kept = values[newest] - (values[newest] - lowest >= turn)
    return np.asarray(counts + (kept - counts[newest])[series])
