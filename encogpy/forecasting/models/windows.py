"""What the learned parts read at an origin: the past around its own level, in units of its own recent errors.

So neither a trend nor a growing season nor a series of another size leaves the range that training has seen.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from encogpy.forecasting.history import History
from encogpy.forecasting.models.base import Base, Smoothed
from encogpy.support.arrays import Floats, Integers

# In units of the volatility. A jump after a dead calm is cut off here.
FARTHEST = 1e3
# In deviations, for another column with a trend of its own.
_FARTHEST_PAST = 10
# Each averaged span ends this many times further back than the one before.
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
        """All the inputs side by side."""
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
        """How many steps back the averaged spans begin and end."""
        count = math.ceil(math.log(self.reach / self.lags, _GROWTH))
        return np.unique(np.geomspace(self.lags, self.reach, count + 1).round().astype(np.intp))

    def at(self, origins: Integers, history: History, base: Base, smoothed: Smoothed) -> Windows:
        """Build the windows that end at these origins."""
        values = smoothed.values
        at = origins[:, None]
        ages = history.ages[origins, None]
        units = smoothed.volatility[at]
        period = base.smoothing.season
        level = smoothed.states.values.level[origins] @ base.shares
        season = smoothed.states.values.season @ base.shares
        # Sums of the values themselves would lose the digits of their differences.
        first = values[history.starts[history.series]]
        totals = history.totals(values - first)

        def means(near: Integers, far: Integers) -> Floats:
            """The means of the values from `near` to `far` steps back, or the oldest value of a shorter series."""
            far, near = np.minimum(far, ages + 1), np.minimum(near, ages)
            before = np.where(far > ages, 0, totals[np.maximum(at - far, 0)])
            return np.asarray(first[at] + (totals[at - near] - before) / (far - near))

        anchor = means(np.zeros(1, np.intp), np.array([period]))
        edges = self._edges()
        back = np.minimum(np.arange(self.lags), ages)
        adjusted = values[at - back] - season[at - back % period] - level[:, None]
        spans = np.hstack([means(edges[:-1], edges[1:]), means(np.zeros(1, np.intp), edges[-1:])])
        angles = history.times[at] * (math.tau / np.array(self.cycles))
        ahead = at + np.arange(1, self.horizon + 1)
        past_steps = np.arange(min(self.lags, max(1, _MOST_OTHER_INPUTS // max(history.past.shape[1], 1))))
        known = history.known[ahead]
        if history.known.shape[1] * self.horizon > _MOST_OTHER_INPUTS:
            known = known.mean(axis=1)

        def relative(differences: Floats) -> Floats:
            return np.clip(differences / units, -FARTHEST, FARTHEST)

        past = np.clip(history.past[at - np.minimum(past_steps, ages)], -_FARTHEST_PAST, _FARTHEST_PAST)
        others = np.hstack([block.reshape(len(origins), -1) for block in (np.cos(angles), np.sin(angles), known, past)])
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
