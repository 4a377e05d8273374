"""What a table's dates show: that its rows are in order of time, or that several were recorded at one moment."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Floats, Integers
from encogpy.tables.contents import holds_dates
from encogpy.tables.dates import SECONDS_A_DAY, read_dates
from encogpy.tables.table import Table
from encogpy.tabular.structure.identifiers import as_groups
from encogpy.tabular.structure.likeness import Pairs
from encogpy.tabular.structure.naming import names_a_time, names_an_attribute
from encogpy.tabular.task import Task

# Seconds since 1970 from 1990 to 2100, and the units that such numbers come in.
_UNIX_TIMES = (6.3e8, 4.1e9)
_UNITS = (1, 1e3, 1e6, 1e9)
_DIGIT_DATES = (1900_01_01, 2100_01_01)
_MOST_MISSING = 0.2
# Dates follow the rows if they are correlated with them this well, as those of orders do when sorted by delivery.
_LEAST_CORRELATION = 0.9
# In series that are laid end to end, at least this proportion of the steps go one way. In shuffled rows it is half.
_LEAST_STEPS_ONE_WAY = 0.7
_LEAST_DEVIATIONS = 5
_LEAST_MOMENTS = 10
_LEAST_TIED = 0.05
# The likeness of the target from which the rows of a day are one event, and not just of one season.
_ONE_EVENT = 0.3


class Times(NamedTuple):
    """A column of dates, as days since 1970 with NaN where one is missing."""

    name: str
    days: Floats


class Order(NamedTuple):
    """The column that orders a table's rows, and each row's time. `is_overall` is False for series end to end."""

    name: str
    days: Floats
    is_overall: bool


def find_times(task: Task) -> list[Times]:
    """Return the inputs that hold dates or timestamps in most rows. Ignored ones and a DataFrame's index count too."""
    columns = [(task.table, index) for index in task.inputs]
    if (dates := task.table.index_dates) is not None:
        columns.append((Table([str(dates.name or "index")], [dates.to_series()]), 0))
    found = []
    for table, index in columns:
        # A column that cannot be read is refused when it is fitted, if it is used.
        with suppress(DataError):
            days = _read_days(table, index)
            if days is not None and np.isnan(days).mean() <= _MOST_MISSING:
                found.append(Times(table.names[index], days))
    return found


def _read_days(table: Table, index: int) -> Floats | None:
    """Dates, or under a name such as `timestamp` also Unix times and numbers such as 20241231."""
    if table.kind(index) not in "iuf":
        return read_dates(table, index, in_utc=True).days if holds_dates(table, index) else None
    if not names_a_time(table.names[index]):
        return None
    values = table.numbers(index)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if _DIGIT_DATES[0] <= low and high <= _DIGIT_DATES[1]:
        # Only their order is used, and that they are whole.
        return values
    units = (unit for unit in _UNITS if _UNIX_TIMES[0] <= low / unit and high / unit <= _UNIX_TIMES[1])
    return next((values / (unit * SECONDS_A_DAY) for unit in units), None)


def find_order(columns: list[Times]) -> Order | None:
    """Return the dates that the rows follow best, oldest or newest first. None if they follow none."""
    orders = []
    for name, days in columns:
        if names_an_attribute(name):
            continue
        present = days[~np.isnan(days)]
        steps = np.sign(np.diff(present))
        if (changes := np.count_nonzero(steps)) < _LEAST_MOMENTS // 2:
            continue
        one_way = (1 + abs(steps.sum()) / changes) / 2
        is_overall = one_way == 1 or _follows_rows(present)
        # Among shuffled values, the proportion of rises has a variance of about 1 / (12 steps).
        is_beyond_chance = (one_way - 0.5) * math.sqrt(12 * changes) >= _LEAST_DEVIATIONS
        if is_overall or (one_way >= _LEAST_STEPS_ONE_WAY and is_beyond_chance):
            orders.append(((is_overall, one_way, changes), Order(name, _fill_forward(days), is_overall)))
    return max(orders, key=lambda ranked: ranked[0])[1] if orders else None


def _follows_rows(days: Floats) -> bool:
    """Whether dates rise or fall with the rows, but for small disorder and a few strays."""
    low, high = np.quantile(days, [0.01, 0.99])
    if low == high:
        return False
    return bool(abs(np.corrcoef(np.clip(days, low, high), np.arange(len(days)))[0, 1]) >= _LEAST_CORRELATION)


def _fill_forward(days: Floats) -> Floats:
    """Give a row with no date that of the row before it."""
    is_present = ~np.isnan(days)
    rows = np.where(is_present, np.arange(len(days)), np.argmax(is_present))
    return np.asarray(days[np.maximum.accumulate(rows)])


def group_moments(task: Task, days: Floats) -> Integers | None:
    """Return the groups of rows that share an exact timestamp, or share a day and much of their target. Or None."""
    moments, codes = np.unique(days, return_inverse=True)
    if len(moments) < _LEAST_MOMENTS:
        return None
    groups = as_groups(codes, np.isnan(days))
    if 1 - (groups.max() + 1) / len(days) < _LEAST_TIED:
        return None
    # Midnights in a zone are at one or two times of day in UTC.
    has_times_of_day = len(np.unique(np.round(moments[~np.isnan(moments)] % 1, 6))) > 2
    return groups if has_times_of_day or Pairs(task, groups).target_likeness >= _ONE_EVENT else None
