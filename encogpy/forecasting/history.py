"""Series laid end to end, with a cell for every step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers


@dataclass(frozen=True)
class History:
    """A series runs from its first value to a horizon past its last. A value that is not there is NaN.

    `times` counts steps on a clock that all series share. `known` and `past` are cells by encoded inputs.
    """

    lengths: Integers
    times: Floats
    values: Floats
    known: Floats
    past: Floats

    @cached_property
    def starts(self) -> Integers:
        """Each series' first cell."""
        starts: Integers = np.cumsum(self.lengths) - self.lengths
        return starts

    @cached_property
    def series(self) -> Integers:
        """The series that each cell belongs to."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def ages(self) -> Integers:
        """How many cells of its series come before each."""
        ages: Integers = np.arange(len(self.values)) - self.starts[self.series]
        return ages

    @cached_property
    def is_present(self) -> Flags:
        """Whether each cell has a value."""
        return ~np.isnan(self.values)

    @cached_property
    def has_begun(self) -> Flags:
        """Whether each cell's series has had a value by then."""
        seen = np.cumsum(self.is_present)
        return np.asarray(seen > (seen - self.is_present)[self.starts][self.series])

    def before(self, time: float) -> "History":
        """What was there to see before this time."""
        is_seen = self.times < time
        return replace(self, values=np.where(is_seen, self.values, np.nan), past=self.past * is_seen[:, None])

    def take(self, cells: Flags) -> "History":
        """The history of the chosen cells, which must be consecutive within each series."""
        lengths = np.bincount(self.series[cells])
        return History(lengths[lengths > 0], self.times[cells], self.values[cells], self.known[cells], self.past[cells])

    def origins(self, least_steps: int, horizon: int) -> Integers:
        """The cells with a value that end so many steps of a series, and have another value within the horizon."""
        cells = np.flatnonzero(self.is_present & (self.ages >= least_steps - 1))
        seen = np.cumsum(self.is_present)
        cells = cells[self.ages[cells] + horizon < self.lengths[self.series[cells]]]
        origins: Integers = cells[seen[cells + horizon] > seen[cells]]
        return origins

    def totals(self, values: Floats) -> Floats:
        """Each cell's sum over its series so far."""
        return np.concatenate([np.cumsum(series, axis=0) for series in np.split(values, self.starts[1:])])

    def last_values(self, origins: Integers, season: int, horizon: int) -> Floats:
        """For each step ahead, the latest value a whole number of seasons before it, or else the origin's own."""
        latest = np.where(self.is_present, np.arange(len(self.values)), -1)
        by_season = np.append(latest, np.full(-len(latest) % season, -1)).reshape(-1, season)
        latest = np.maximum.accumulate(by_season).ravel()
        offsets = np.arange(horizon) % season + 1 - season
        found = latest[np.maximum(origins[:, None] + offsets, 0)]
        is_in_series = (found >= self.starts[self.series[origins], None]) & (self.ages[origins, None] + offsets >= 0)
        return self.values[np.where(is_in_series, found, origins[:, None])]


def at_most(cells: Integers, count: int) -> Integers:
    """A seeded sample of at most `count` cells, in the same order. Even spacing could fall in step with a season."""
    return cells if len(cells) <= count else np.sort(np.random.default_rng(0).choice(cells, count, replace=False))
