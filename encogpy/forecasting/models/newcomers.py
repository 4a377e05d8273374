"""Forecasts for a series that is too short to show its own season: its level so far, in the others' shape."""

from dataclasses import dataclass

import numpy as np

from encogpy.forecasting.history import History
from encogpy.forecasting.models.base import Base, Smoothed
from encogpy.support.arrays import Floats, Integers

# A newcomer's volatility is so many times what is usual, and more while its values are few.
_WIDENING = 2.0


@dataclass(frozen=True, eq=False)
class Profile:
    """What series have in common.

    Attributes
    ----------
    shape
        For each place in the season of the shared clock, how far a series lies above its level.
    is_relative
        Whether `shape` and `scatter` are proportions of the level, and not amounts.
    scatter
        The mean size of the errors that a series makes by following the shape.
    level
        That of a series with no value yet.
    """

    shape: Floats
    is_relative: bool
    scatter: float
    level: float

    def forecast(self, history: History, base: Base, origins: Integers, horizon: int) -> tuple[Floats, Floats]:
        """Origins by steps in the series' units, and the volatility at each origin in the learned scale."""
        effects = base.causes(history) @ base.effects
        values = base.unscaled(base.scaled(history.values) - effects)
        shape = self.shape[_find_places(history, len(self.shape))]
        factors, terms = (1 + shape, 0 * shape) if self.is_relative else (1 + 0 * shape, shape)
        is_present = history.is_present[:, None]
        sums = history.totals(np.where(is_present, np.column_stack([values - terms, factors, np.ones(len(shape))]), 0))
        counts = sums[:, 2]
        levels = np.where(counts > 0, sums[:, 0] / np.maximum(sums[:, 1], 1e-3), self.level)
        missed = np.abs(np.nan_to_num(values - levels * factors - terms))
        level, count = levels[origins], counts[origins]

        ahead = origins[:, None] + np.arange(1, horizon + 1)
        forecasts = base.scaled(level[:, None] * factors[ahead] + terms[ahead]) + effects[ahead]
        size = np.abs(np.where(level == 0, self.level, level))
        usual = self.scatter * size if self.is_relative else self.scatter
        volatility = np.maximum(usual, history.totals(missed)[origins] / np.maximum(count - 1, 1))
        volatility *= _WIDENING * np.sqrt(1 + 3 / (count + 0.2)) / base.slopes(size)
        return base.unscaled(forecasts), volatility[:, None]


def _find_places(history: History, season: int) -> Integers:
    """Each cell's place in a season of the shared clock."""
    first = np.floor(history.times[history.starts] + 0.499).astype(np.int64)
    return np.asarray((first[history.series] + history.ages) % season)


def fit_profile(history: History, base: Base, smoothed: Smoothed) -> Profile:
    """Average the seasons that the series' smoothers end with."""
    season = base.smoothing.season
    spans = np.maximum.reduceat(np.where(history.is_present, history.ages + 1, 0), history.starts)
    last = (history.starts + spans - 1)[spans >= min(2 * season, spans.max())]
    cells = last[:, None] + np.arange(1 - season, 1)
    states = smoothed.states.values
    courses = base.unscaled((states.level[last] @ base.shares)[:, None] + states.season[cells] @ base.shares)
    courses = np.take_along_axis(courses, np.argsort(_find_places(history, season)[cells], axis=1), axis=1)
    levels = courses.mean(axis=1)
    volatility = smoothed.volatility[last] * base.slopes(levels)
    is_relative = bool(np.nanmin(history.values) >= 0 and np.any(levels > 0))
    kept = levels > 0 if is_relative else np.ones(len(levels), np.bool_)
    units = levels[kept] if is_relative else np.ones(len(levels))
    shapes = (courses - levels[:, None])[kept] / units[:, None]
    shape = shapes.mean(axis=0)
    if is_relative:
        shape = np.maximum(shape, -1)
    # Unrelated seasons average to a shape that is only noise.
    disagreement = np.abs(shapes - shape).mean(axis=1)
    noise = disagreement.mean() / np.sqrt(max(len(shapes) - 1, 1)) / (np.abs(shape).mean() + 1e-300)
    scatter = float(np.median(np.hypot(disagreement, volatility[kept] / units)))
    return Profile(shape * (1 - min(noise, 1) ** 2), is_relative, scatter, float(np.median(levels[kept])))
