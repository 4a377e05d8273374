"""Columns that need more than scaling: dates, labels with many levels, and numbers taken by their logarithm."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Floats
from encogpy.tables.columns.column import ARRAY, Column
from encogpy.tables.dates import days_of, order_of
from encogpy.tables.table import Table

DATE, MEANS = "date", "means"
# In days.
CYCLES = {"year": 365.2425, "week": 7.0, "day": 1.0}
# A cycle starts this many days early, so that rounding cannot send midnight to the end of the one before.
CYCLE_LEAD = 2.0**-20
# What a scaled logarithm is at least, and so what a number that has none becomes.
LEAST_LOGARITHM = -30.0


@dataclass(frozen=True)
class LogColumn(Column):
    """A positive number is stored as (log(value) - center) / scale. `mean` is that of the values themselves."""

    mean: float = 1.0
    is_logarithmic = True

    @property
    def usual(self) -> float:
        return self.mean

    @np.errstate(divide="ignore")
    def encode(self, values: NDArray[Any], out: Floats) -> None:
        super().encode(np.log(np.maximum(values, 0)), out)
        np.maximum(out, LEAST_LOGARITHM, out=out)

    def decoded(self, encoded: Floats) -> Floats:
        return np.exp(super().decoded(encoded))

    def slopes(self, encoded: Floats) -> Floats:
        return np.where(encoded > LEAST_LOGARITHM, np.exp(-encoded * self.scale - self.center) / self.scale, 0)


@dataclass(frozen=True)
class DateColumn(Column):
    """Days since 1970 become a trend, and for each of the `periods` the place in that cycle, its cosine and its sine.

    The trend is (days - center) / scale, and stands still beyond ±1, which are the first and the last training date.
    """

    periods: tuple[float, ...] = ()
    order: str = ""
    keeps_gaps = True

    @property
    def width(self) -> int:
        return 1 + 3 * len(self.periods)

    def read(self, table: Table, index: int, notes: list[str]) -> NDArray[Any]:
        has_days = table.source == ARRAY and table.kind(index) != "M" and not table.reading(index).dirty.any()
        order = self.order or ("" if has_days or table.kind(index) == "M" else order_of(table.labels(index).texts))
        days = table.numbers(index) if has_days else days_of(table, index, order)
        self._note_gaps(np.isnan(days), "median", notes)
        return days

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        out[0] = np.clip((values - self.center) / self.scale, -1, 1)
        for first, period in zip(range(1, self.width, 3), self.periods, strict=True):
            place = values / period - np.floor((values + CYCLE_LEAD) / period)
            out[first : first + 3] = place, np.cos(2 * math.pi * place), np.sin(2 * math.pi * place)


@dataclass(frozen=True)
class MeansColumn(Column):
    """Each label becomes the shrunk means of the targets in its training rows, and the logarithm of 1 + their count.

    `values` has those of each category in turn. A label that training did not see has zeros.
    """

    values: tuple[float, ...] = ()
    _unseen_as = "an average one"

    @property
    def width(self) -> int:
        return len(self.values) // len(self.categories)

    @cached_property
    def table(self) -> Floats:
        """Its last row is for the code -1."""
        return np.append(self.values, np.zeros(self.width)).reshape(-1, self.width)

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        out[:] = self.table[values].T
