"""What it means that a series has no row for a period: nothing was sold, it was closed, or nobody knows."""

import numpy as np

from encogpy.forecasting.history import History
from encogpy.support.arrays import Flags, Floats, Integers

MEANINGS = ZERO, UNKNOWN = "zero", "unknown"
# A slot is closed if values that lack at random would leave it empty with a smaller chance than this.
_CHANCE = 0.002
# From these proportions of absent periods on, 0 is a likely value for them: if a series' mean move from one value to
# the next is at least the second number times its mean, and its least value at most the third times that.
_SIGNS_OF_A_LEDGER = ((0.1, 0.3, 0.5), (0.3, 0.15, 1.0), (0.6, 0.0, np.inf))
# One or two stretches with no rows are outages.
_LEAST_STRETCHES = 3
# So many series that stop early, and such a proportion of all, have not been discontinued.
_MANY_SERIES, _MANY_PROPORTION = 10, 0.1


def have_separate_ends(leads: Integers, lags: Integers, horizon: int, *, has_holes: bool) -> bool:
    """Whether series count their time from a common start, and so have no common end, as cohorts and experiments do.

    `leads` and `lags` are the steps from the table's start to each series', and from each series' end to the table's.
    """
    stopped = int(np.sum(lags > horizon))
    return not (has_holes or leads.any()) and stopped >= max(_MANY_SERIES, _MANY_PROPORTION * len(lags))


def find_closed_cells(history: History, is_past: Flags, slots: Integers) -> Flags:
    """The cells in a recurring slot, such as Sundays, that their series has never had a value in, beyond chance."""
    pairs, places = np.unique(history.series * (slots.max() + 1) + slots, return_inverse=True)
    series = pairs // (slots.max() + 1)
    passes, filled = np.bincount(places, is_past), np.bincount(places, history.is_present)
    others = np.bincount(series, passes * (filled > 0))
    lacking = (others - np.bincount(series, filled) + 1) / (others + 2)
    chance = np.bincount(series)[series] * lacking[series] ** passes
    return np.asarray(((filled == 0) & (passes >= 3) & (chance < _CHANCE))[places])


def find_ledger(history: History, is_open: Flags, has_row: Flags) -> int | None:
    """A series whose periods with no row may well have been 0, and are so many that it matters. None if there is none.

    `is_open` has the past cells that could have had a row.
    """
    is_absent = is_open & ~has_row
    values, series = history.values[history.is_present], history.series[history.is_present]
    # A table that writes its zeros does not leave them out, and sales are seldom negative.
    if 10 * np.sum(values == 0) >= is_absent.sum() or np.mean(values < 0) > 0.2:
        return None

    def total(cells: Flags) -> Floats:
        return np.asarray(np.bincount(history.series, cells), np.float64)

    proportions = total(is_absent) / total(is_open)
    stretches = total(is_absent & ~np.append(False, is_absent[:-1]))
    counts = np.bincount(series)
    means = np.bincount(series, np.abs(values)) / counts
    moves = np.bincount(series[1:], np.abs(np.diff(values)) * (np.diff(series) == 0), len(counts)) / counts
    least = np.minimum.reduceat(values, np.cumsum(counts) - counts)
    are_few_units = (least == 1) & (means < 3)
    is_likely = np.zeros(len(counts), np.bool_)
    for proportion, move, low in _SIGNS_OF_A_LEDGER:
        is_likely |= (proportions >= proportion) & (are_few_units | ((moves >= move * means) & (least <= low * means)))
    is_likely &= (stretches >= _LEAST_STRETCHES) | (are_few_units & (stretches[is_likely].sum() >= _LEAST_STRETCHES))
    return int(np.argmax(proportions * is_likely)) if is_likely.any() else None


def fill_inputs(history: History, has_row: Flags, is_absent: Flags) -> None:
    """Give absent cells the inputs of their series' latest row, or those that all series share at their time."""
    latest = np.maximum.accumulate(np.where(has_row, np.arange(len(has_row)), -1))
    cells = np.flatnonzero(is_absent & (latest >= history.starts[history.series]))
    for inputs in (history.known, history.past):
        inputs[cells] = inputs[latest[cells]]
    times = np.unique(np.rint(history.times), return_inverse=True)[1]
    for column in history.known.T:
        by_time = np.full(times.max() + 1, np.nan)
        by_time[times[has_row]] = column[has_row]
        if np.array_equal(by_time[times[has_row]], column[has_row]):
            cells = np.flatnonzero(is_absent & ~np.isnan(by_time[times]))
            column[cells] = by_time[times[cells]]
