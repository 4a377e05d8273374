"""Exponential smoothing of a level, a damped trend and a season, for many settings and series at once.

Every state follows from earlier values alone. There are no first states to fit: a gain starts at 1 and falls as that
of a running mean does, until it meets its setting. A steady drift is the regression of a smoother's errors so far on
those that it makes on a ramp, as in de Jong (1991). Holt (1957); Winters (1960); Gardner and McKenzie (1985).
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.history import History
from encogpy.support.arrays import Flags, Floats, Integers

_LEVEL_GAINS = (0.02, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0)
# Damping, gain, and whether there is a drift: no trend, a steady drift, and ever more local ones.
_TRENDS = ((0, 0, 0), (0, 0, 1), (0.98, 0.03, 1), (0.9, 0.1, 0), (0.8, 0.3, 0))
_SEASON_GAINS = (0.0, 0.15, 0.35)
# A drift starts as if so many steps had shown none.
_STEPS_WITHOUT_DRIFT = 8


class Filtered(NamedTuple):
    """Cells by settings: the states after each cell, and what was expected of it."""

    level: Floats
    trend: Floats
    season: Floats
    expected: Floats


class States(NamedTuple):
    """The smoothers' states after each cell: on the series' `values`, and on a `ramp` that rises by 1 in a step.

    `expected` includes the drift. `ramp` and `drift` have only the settings that have one.
    """

    values: Filtered
    ramp: Filtered
    drift: Floats
    ages: Integers
    expected: Floats


@dataclass(frozen=True, eq=False)
class Smoothing:
    """`settings` has a column for each smoother: the level's gain, the three numbers of a trend, the season's gain."""

    season: int
    settings: Floats

    @classmethod
    def every(cls, season: int) -> "Smoothing":
        """The smoothers of every combination of gains and trends."""
        listed = product(_LEVEL_GAINS, _TRENDS, _SEASON_GAINS if season > 1 else (0.0,))
        settings = [(level_gain, *trend, season_gain) for level_gain, trend, season_gain in listed]
        return cls(season, np.array(settings, np.float64).T)

    @property
    def _drifts(self) -> Flags:
        return np.asarray(self.settings[3] > 0)

    def states(self, history: History, values: Floats) -> States:
        """Smooth `values`: one for each cell, or for each cell and setting. A series' first must be present."""
        drifts = self._drifts
        count = self.settings.shape[1]
        ages = history.ages[:, None]
        values = np.broadcast_to(values.reshape(len(values), -1), (len(values), count))
        inputs = np.hstack([values, np.tile(ages, drifts.sum())])
        visits = _count_visits(history, self.season)[:, None]
        both = self._run_filter(history, inputs, np.hstack([self.settings, self.settings[:, drifts]]), visits)
        plain, ramp = (Filtered(*(each[:, part] for each in both)) for part in (slice(count), slice(count, None)))
        is_informative = history.is_present[:, None] & ((visits > 1) | (self.season == 1))
        missed = np.where(is_informative, (values - plain.expected)[:, drifts], 0)
        behind = ages - ramp.expected
        drift = history.totals(missed * behind) / (history.totals(is_informative * behind**2) + _STEPS_WITHOUT_DRIFT)
        expected = plain.expected.copy()
        expected[1:, drifts] += drift[:-1] * behind[1:]
        return States(plain, ramp, drift, history.ages, expected)

    def _run_filter(self, history: History, values: Floats, settings: Floats, visits: Floats) -> Filtered:
        """Step through all series at once, longest first, so that those still running are always the first few."""
        level_gain, damping, trend_gain, _, season_gain = settings
        period = self.season
        is_present = history.is_present[:, None]
        shape = values.shape
        season_gains = np.maximum(season_gain, 1 / np.maximum(visits, 1)) * is_present * (period > 1)
        # The first value at a place in the season says nothing of the level.
        count = history.totals(1.0 * (is_present & ((visits > 1) | (period == 1)))) + (period > 1)
        level_gains = np.maximum(level_gain, 1 / count) * (1 - season_gains) * is_present
        trend_gains = level_gains * trend_gain

        found = Filtered(*np.zeros((4, *shape)))
        values = np.nan_to_num(values)
        order = np.argsort(-history.lengths, kind="stable")
        starts = history.starts[order]
        running = np.searchsorted(-history.lengths[order], -np.arange(history.lengths.max()))
        level = values[starts]
        trend = np.zeros((len(starts), shape[1]))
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
        """The forecasts so many steps ahead, as origins by settings. Each origin must end a whole season."""
        reach = np.sum(self.settings[1] ** np.arange(1, step + 1)[:, None], axis=0)
        same_place = origins + (step - 1) % self.season + 1 - self.season

        def extrapolate(filtered: Filtered, reach: Floats) -> Floats:
            return np.asarray(filtered.level[origins] + reach * filtered.trend[origins] + filtered.season[same_place])

        forecast = extrapolate(states.values, reach)
        ages = states.ages[origins, None] + step
        forecast[:, self._drifts] += states.drift[origins] * (ages - extrapolate(states.ramp, reach[self._drifts]))
        return forecast


def _count_visits(history: History, period: int) -> Floats:
    """For each cell, how many values its series has had at that place in the season."""
    place = history.series * period + history.ages % period
    order = np.argsort(place, kind="stable")
    seen = np.cumsum(history.is_present[order])
    before: Integers = (seen - history.is_present[order])[np.searchsorted(place[order], place[order])]
    visits = np.empty(len(place))
    visits[order] = seen - before
    return visits
