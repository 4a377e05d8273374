"""What the learned parts read at an origin: the past around its own level, in units of its own recent errors.

So neither a trend nor a growing season nor a series of another size leaves the range that training has seen.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from encogpy.forecasting.base import Base, Smoothed
from encogpy.forecasting.history import History
from encogpy.support.arrays import Floats, Integers

# In units of the volatility. A jump after a dead calm is cut off here.
FARTHEST = 1e3
# In deviations, for another column with a trend of its own.
_FARTHEST_PAST = 10
_GROWTH = 1.4
# The most inputs that the other columns may give, for the past and for the future.
_MOST_OTHER_INPUTS = 200


@dataclass(frozen=True, eq=False)
class Windows:
    """A forecast is `anchors` + `units` · outputs, in the learned scale. The other arrays are inputs, by origins."""

    anchors: Floats
    units: Floats
    base: Floats
    lags: Floats
    adjusted_lags: Floats
    others: Floats

    @cached_property
    def inputs(self) -> Floats:
        return np.hstack([self.base, self.lags, self.adjusted_lags, self.others])


@dataclass(frozen=True, eq=False)
class Windowing:
    """Beyond the `lags`, ever longer spans are averaged, back to `reach` steps. `cycles` are periods, in steps.

    Among many series, another column's effect goes with each one's volatility. For a lone one it is a fixed amount,
    in units of its `usual_volatility`, which is otherwise 0.
    """

    horizon: int
    lags: int
    reach: int
    cycles: tuple[float, ...]
    usual_volatility: float = 0.0

    def _edges(self) -> Integers:
        count = math.ceil(math.log(self.reach / self.lags, _GROWTH))
        return np.unique(np.geomspace(self.lags, self.reach, count + 1).round().astype(np.intp))

    def at(self, origins: Integers, history: History, base: Base, smoothed: Smoothed) -> Windows:
        values, at, ages = smoothed.values, origins[:, None], history.ages[origins, None]
        units, period = smoothed.volatility[at], base.smoothing.season
        level, season = smoothed.states.own.level[origins] @ base.shares, smoothed.states.own.season @ base.shares
        # Sums of the values themselves would lose the digits of their differences.
        first = values[history.starts[history.series]]
        totals = history.totals(values - first)

        def means(near: Integers, far: Integers) -> Floats:
            """Of the values from so many steps back to so many, or of the oldest one where the series is shorter."""
            far, near = np.minimum(far, ages + 1), np.minimum(near, ages)
            before = np.where(far > ages, 0, totals[np.maximum(at - far, 0)])
            return np.asarray(first[at] + (totals[at - near] - before) / (far - near))

        anchor, edges = means(np.zeros(1, np.intp), np.array([period])), self._edges()
        back = np.minimum(np.arange(self.lags), ages)
        adjusted = values[at - back] - season[at - back % period] - level[:, None]
        spans = np.hstack([means(edges[:-1], edges[1:]), means(np.zeros(1, np.intp), edges[-1:])])
        angles = history.times[at] * (math.tau / np.array(self.cycles))
        ahead = at + np.arange(1, self.horizon + 1)
        past_steps = np.arange(min(self.lags, max(1, _MOST_OTHER_INPUTS // max(history.past.shape[1], 1))))
        known = (
            history.known[ahead]
            if history.known.shape[1] * self.horizon <= _MOST_OTHER_INPUTS
            else history.known[ahead].mean(axis=1)
        )

        def relative(differences: Floats) -> Floats:
            return np.clip(differences / units, -FARTHEST, FARTHEST)

        past = np.clip(history.past[at - np.minimum(past_steps, ages)], -_FARTHEST_PAST, _FARTHEST_PAST)
        others = np.hstack([own.reshape(len(origins), -1) for own in (np.cos(angles), np.sin(angles), known, past)])
        if self.usual_volatility:
            others *= np.minimum(self.usual_volatility / units, _FARTHEST_PAST)
        return Windows(
            anchor + smoothed.effects[ahead],
            units,
            relative(base.forecasts(smoothed, origins, self.horizon) - anchor),
            relative(values[at - back] - anchor),
            relative(adjusted),
            np.hstack([relative(spans - anchor), others]),
        )
