"""Spikes: a value or two that lie far from those on both sides, and that neither a season nor a known input explains.

A shift of level is none, because the next values follow it. The last value has no next ones, so it is a spike until
another follows it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.history import History
from encogpy.forecasting.models.groups import group_means, group_quantiles
from encogpy.support.arrays import Flags, Floats, Integers

# A spike is _FAR times this quantile of its series' excesses. For normal noise that is about 8 deviations.
_QUANTILE = 0.97
_FAR = 4.0
# It must be this many times further still where something else might explain it.
_DOUBT = 10.0
_LEAST_VALUES = 10
_LEAST_SEASONS = 3
# An excess recurs if there is one of this proportion of its size a period away, give or take _SLACK of the period.
_ALIKE = 1 / 3
_SLACK = 0.02
# Among this proportion of zeros, or where a known input moves, so many times the usual value may well be real.
_MANY_ZEROS = 1 / 3
_MOST_REAL = 30.0


class _Points(NamedTuple):
    """The cells that have a value. The settled ones may be used to judge any other of their series."""

    cells: Integers
    values: Floats
    series: Integers
    series_count: int
    is_settled: Flags
    # The points between which each one's neighbours lie.
    first: Integers
    last: Integers

    @classmethod
    def of(cls, history: History, origins: Integers | None) -> "_Points":
        cells = np.flatnonzero(history.is_present)
        series, count = history.series[cells], len(history.lengths)
        limits = history.starts + history.lengths - 1
        if origins is not None:
            np.minimum.at(limits, history.series[origins], origins)
        first = np.searchsorted(cells, history.starts)[series]
        last = np.maximum(np.searchsorted(cells, limits, side="right")[series] - 1, np.arange(len(cells)))
        return cls(cells, history.values[cells], series, count, cells <= limits[series], first, last)

    def neighbours(self, offsets: range) -> Integers:
        """Points by offsets. One beyond an end is the end."""
        points = np.arange(len(self.cells))[:, None] + offsets
        return np.asarray(np.clip(points, self.first[:, None], self.last[:, None]))

    def rises(self, values: Floats) -> list[Floats]:
        """How far each value lies above the median of the five before it, the last one, and that of the next three."""
        each = (np.sort(values[self.neighbours(offsets)]) for offsets in (range(-5, 0), range(-1, 0), range(1, 4)))
        return [values - ordered[:, ordered.shape[1] // 2] for ordered in each]

    def count_settled(self) -> Floats:
        """For each point, how many settled ones its series has."""
        return np.asarray(np.bincount(self.series, self.is_settled)[self.series], np.float64)

    def quantiles(self, values: Floats, level: float, among: Flags, *, spared: int = 0) -> Floats:
        """For each point, a quantile over the chosen settled ones of its series."""
        among = among & self.is_settled
        return group_quantiles(self.series[among], values[among], self.series_count, level, spared=spared)[self.series]

    def means(self, values: Floats) -> Floats:
        """For each point, the mean over the settled ones of its series."""
        return group_means(self.series[self.is_settled], values[self.is_settled], self.series_count)[self.series]


@dataclass(frozen=True)
class SpikeRule:
    """Values are compared with those at their place in the `season`. What recurs after one of the `periods` stays."""

    season: int
    periods: tuple[float, ...]

    def remove_spikes(self, history: History, origins: Integers | None = None) -> History:
        """Replace each spike by what its neighbours suggest. A series' values after an origin judge none before it."""
        points = _Points.of(history, origins)
        seasonal, is_unvisited = self._estimate_season(history, points)
        adjusted, everywhere = points.values - seasonal, np.ones(len(seasonal), np.bool_)
        before, step, after = (rises - points.quantiles(rises, 0.5, everywhere) for rises in points.rises(adjusted))
        excess = _choose_excess(points, before, step, after)
        sizes = np.abs(points.values)
        usual = points.quantiles(sizes, 0.5, sizes > 0)
        thresholds = _find_thresholds(points, before, step, after, usual) * np.where(is_unvisited, _DOUBT, 1)
        may_be_real = (points.means(1.0 * (sizes == 0)) >= _MANY_ZEROS) | _follows_known_input(history, points)
        is_spike = np.abs(excess) > np.maximum(thresholds, may_be_real * _MOST_REAL * usual)
        if not is_spike.any():
            return history
        plain_excess = _choose_excess(points, *points.rises(points.values))
        is_spike[is_spike] = ~self._recur(history, points, plain_excess, np.flatnonzero(is_spike))

        # What goes on from a value that stays is a new level.
        previous = points.neighbours(range(-1, 0))[:, 0]
        for _ in range(2):
            is_spike &= is_spike[previous] | (np.abs(step) > np.abs(excess) / 2)
        lowest = points.quantiles(points.values, 0, ~is_spike)
        values = history.values.copy()
        values[points.cells[is_spike]] = np.fmax(points.values - excess, lowest)[is_spike]
        return replace(history, values=values)

    def _estimate_season(self, history: History, points: _Points) -> tuple[Floats, Flags]:
        """For each point, the median rise at its place above a season's mean, and whether no other has been there."""
        season, is_settled = self.season, points.is_settled
        places = points.series * season + history.ages[points.cells] % season
        count = points.series_count * season
        is_unvisited = np.bincount(places[is_settled], minlength=count)[places] == is_settled
        if season == 1:
            return np.zeros(len(places)), is_unvisited
        totals = history.totals(np.nan_to_num(history.values))[points.cells]
        ends = np.minimum(np.maximum(np.arange(len(places)) + season // 2, points.first + season), points.last)
        means = (totals[ends] - totals[np.maximum(ends - season, points.first)]) / season
        rises = group_quantiles(places[is_settled], (points.values - means)[is_settled], count, 0.5)[places]
        is_long = points.count_settled() >= _LEAST_SEASONS * season
        return np.where(is_long, np.nan_to_num(rises), 0), is_unvisited

    def _recur(self, history: History, points: _Points, excess: Floats, chosen: Integers) -> Flags:
        """Whether each chosen point has its like one or two periods away."""
        by_cell = np.zeros(len(history.values))
        by_cell[points.cells] = excess
        lags = [
            round(turns * period) + shift
            for period in self.periods
            for turns in (-2, -1, 1, 2)
            for shift in range(-int(_SLACK * period + 0.1), int(_SLACK * period + 0.1) + 1)
        ]
        cells = points.cells[chosen, None] + np.array(lags, np.intp)
        is_seen = (cells >= points.cells[points.first[chosen], None]) & (
            cells <= points.cells[points.last[chosen], None]
        )
        alike = by_cell[cells * is_seen] * np.sign(excess[chosen, None]) > _ALIKE * np.abs(excess[chosen, None])
        return np.asarray((alike & is_seen).any(axis=1))


def _lesser(rise: Floats, other: Floats) -> Floats:
    """How far a value lies beyond both of two references, given how far it lies above each."""
    return np.asarray(np.clip(0, np.minimum(rise, other), np.maximum(rise, other)))


def _choose_excess(points: _Points, before: Floats, step: Floats, after: Floats) -> Floats:
    """How far each value lies beyond the values on both sides of it, or on the one side that it has."""
    index = np.arange(len(before))
    inner = np.where(index == points.first, after, _lesser(before, after))
    return np.where(index == points.last, _lesser(before, step), inner)


def _find_thresholds(points: _Points, before: Floats, step: Floats, after: Floats, usual: Floats) -> Floats:
    """The least excess of a spike at each point, given the `usual` size of a value. NaN means that none can be told."""
    index = np.arange(len(before))
    two_sided, one_sided = (
        points.quantiles(np.abs(_lesser(before, other)), _QUANTILE, index >= 0, spared=2) for other in (after, step)
    )
    # A series that mostly stands still has no noise to go by.
    two_sided, one_sided = (np.where(each > 1e-9 * usual, each, usual / 5) for each in (two_sided, one_sided))
    # The more a series is like a random walk, the likelier it is that a last jump will stay.
    at_ends = one_sided * np.clip(one_sided / two_sided, 1, 4)
    lately = np.sort(np.abs(step)[points.neighbours(range(-5, 0))])[:, 2] * (index > points.first + 2)
    is_end = (index == points.first) | (index == points.last)
    thresholds = _FAR * np.maximum(np.where(is_end, at_ends, two_sided), lately)
    return np.asarray(thresholds * np.where(points.count_settled() < _LEAST_VALUES, _DOUBT, 1))


def _follows_known_input(history: History, points: _Points) -> Flags:
    """Whether a known input has moved by much more than it usually does, there or a step away."""
    found = np.zeros(len(points.cells), np.bool_)
    before = points.neighbours(range(-5, 0))
    for column in history.known[points.cells].T:
        moves = np.abs(column - np.sort(column[before])[:, 2])
        found |= moves > 3 * points.means(moves)
    is_near = np.asarray(found[points.neighbours(range(-1, 2))].any(axis=1))
    # Nothing precedes a series' first value, so it goes with the second.
    is_near[points.first] |= is_near[points.neighbours(range(1, 2))[points.first, 0]]
    return is_near
