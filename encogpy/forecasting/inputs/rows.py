"""A table's series as a forecaster has read them, and the times that follow them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.forecasting.history import History
from encogpy.forecasting.inputs.keys import Keys
from encogpy.support.arrays import Flags, Integers
from encogpy.tables.times.clock import HOUR_LENGTH, Clock
from encogpy.tables.times.moments import Moments, Times, local_moments
from encogpy.tables.times.notation import Notation


class Ahead(NamedTuple):
    """The rows of a forecast: each one's series, its steps from that series' last cell, and in a zone its instant."""

    series: Integers
    steps: Integers
    instants: Moments | None

    def take(self, rows: Flags) -> "Ahead":
        """These rows alone."""
        return Ahead(self.series[rows], self.steps[rows], None if self.instants is None else self.instants[rows])


@dataclass(frozen=True, eq=False)
class Rows:
    """The series of a table.

    Attributes
    ----------
    history, keys
        Their cells, and what tells them apart.
    labels
        For each column of the keys, each series' label in the table's own type.
    last_cells
        The cell that each series is forecast from.
    lags
        The steps from each series' last value to that cell.
    clock, times, notation
        The table's steps, the times of its values, and how it writes them.
    marked_cells, marked_moments
        For each series, a cell and its moment, from which the moments of all its cells follow.
    has_known, is_closed
        For each cell, whether its known inputs are given, and whether it is at a time that its series never has.
    notes
        What was left out or assumed.
    """

    history: History
    keys: Keys
    labels: list[NDArray[Any]]
    last_cells: Integers
    lags: Integers
    clock: Clock
    times: Times
    notation: Notation
    marked_cells: Integers
    marked_moments: Moments
    has_known: Flags
    is_closed: Flags
    notes: list[str]

    @cached_property
    def names(self) -> list[str]:
        """What messages and plots call each series."""
        return self.keys.names

    @property
    def order(self) -> Integers:
        """The series as they first appear in the table."""
        return np.argsort(self.keys.first_rows)

    def moments_at(self, cells: Integers) -> Moments:
        """The moments of these cells, on the clock that the seasons follow."""
        series = self.history.series[cells]
        return self.clock.after(self.marked_moments[series], cells - self.marked_cells[series])

    def ahead(self, horizon: int) -> Ahead:
        """The next times of each series. Where the clocks change, two of them share a step, or a step has none."""
        series = np.repeat(self.order, horizon)
        steps = np.tile(np.arange(1, horizon + 1), len(self.last_cells))
        clock, zone = self.clock, self.times.zone
        if zone is None or clock.slots or not clock.is_within_days or clock.step > HOUR_LENGTH:
            return Ahead(series, steps, None)
        lasts = self.moments_at(self.last_cells)
        instants = clock.after(self.times.instants_at(lasts)[series], steps)
        local_steps = np.rint(clock.ticks(local_moments(instants, zone)) - clock.ticks(lasts)[series])
        return Ahead(series, np.maximum(local_steps, 1).astype(np.intp), instants)
