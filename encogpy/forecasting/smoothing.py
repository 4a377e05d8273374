"""Exponential smoothing of a level, a damped trend and a season, for many settings and series at once.

Every state follows from earlier values alone. There are no first states to fit: a gain starts at 1 and falls as that
of a running mean does, until it meets its setting. Holt (1957); Winters (1960); Gardner and McKenzie (1985).
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.history import History
from encogpy.support.arrays import Floats, Integers

_LEVEL_GAINS = (0.02, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0)
# Damping, gain, and the share of a running mean's gain: no trend, a steady drift, and ever more local ones.
_TRENDS = ((0, 0, 0), (1, 0, 1), (0.98, 0.03, 1), (0.9, 0.1, 0), (0.8, 0.3, 0))
_SEASON_GAINS = (0.0, 0.15, 0.35)
# A drift starts as if so many steps had shown none.
_STEPS_WITHOUT_DRIFT = 8


class States(NamedTuple):
    """Cells by settings: the states after each cell, and what was expected of it."""

    level: Floats
    trend: Floats
    season: Floats
    expected: Floats


@dataclass(frozen=True, eq=False)
class Smoothing:
    """`settings` has a column for each smoother: the level's gain, the three numbers of a trend, the season's gain."""

    season: int
    settings: Floats

    @classmethod
    def every(cls, season: int) -> "Smoothing":
        listed = product(_LEVEL_GAINS, _TRENDS, _SEASON_GAINS if season > 1 else (0.0,))
        return cls(season, np.array([(level, *trend, own) for level, trend, own in listed], np.float64).T)

    def states(self, history: History, values: Floats) -> States:
        """`values` are cells by settings, or by one column for all. A series' first must be present."""
        (level_gain, damping, trend_gain, drifts, season_gain), period = self.settings, self.season
        is_present, shape = history.is_present[:, None], np.broadcast_shapes(values.shape, level_gain.shape)
        visits = _visits(history, period)[:, None]
        season_gains = np.maximum(season_gain, 1 / np.maximum(visits, 1)) * is_present * (period > 1)
        # The first value at a place in the season says nothing of the level.
        count = history.totals(1.0 * (is_present & ((visits > 1) | (period == 1)))) + (period > 1)
        level_gains = np.maximum(level_gain, 1 / count) * (1 - season_gains) * is_present
        trend_gains = level_gains * np.maximum(trend_gain, drifts / (count + _STEPS_WITHOUT_DRIFT))

        found, values = States(*np.zeros((4, *shape))), np.nan_to_num(values)
        order = np.argsort(-history.lengths, kind="stable")
        starts, running = (
            history.starts[order],
            np.searchsorted(-history.lengths[order], -np.arange(history.lengths.max())),
        )
        level, trend = np.broadcast_to(values, shape)[starts], np.zeros((len(starts), shape[1]))
        for step, series in enumerate(running.tolist()):
            cells = starts[:series] + step if series > 1 else slice(starts[0] + step, starts[0] + step + 1)
            earlier = (
                cells - period if isinstance(cells, np.ndarray) else slice(cells.start - period, cells.stop - period)
            )
            season = found.season[earlier] if step >= period else 0.0
            trend = damping * trend[:series]
            level = level[:series] + trend
            found.expected[cells] = expected = level + season
            error = values[cells] - expected
            found.level[cells] = level = level + level_gains[cells] * error
            found.trend[cells] = trend = trend + trend_gains[cells] * error
            found.season[cells] = season + season_gains[cells] * error
        return found

    def forecast(self, states: States, origins: Integers, step: int) -> Floats:
        """Origins by settings. Each origin must end a whole season."""
        reach = np.sum(self.settings[1] ** np.arange(1, step + 1)[:, None], axis=0)
        same_place = origins + (step - 1) % self.season + 1 - self.season
        forecast: Floats = states.level[origins] + reach * states.trend[origins] + states.season[same_place]
        return forecast


def _visits(history: History, period: int) -> Floats:
    """For each cell, how many values its series has had at that place in the season."""
    place = history.series * period + history.ages % period
    order = np.argsort(place, kind="stable")
    seen = np.cumsum(history.is_present[order])
    before: Integers = (seen - history.is_present[order])[np.searchsorted(place[order], place[order])]
    visits = np.empty(len(place))
    visits[order] = seen - before
    return visits
