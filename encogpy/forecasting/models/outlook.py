"""What each origin's own past says: its window, its series' response to known inputs, and the classical forecasts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.history import History, at_most
from encogpy.forecasting.models.base import Base, Smoothed
from encogpy.forecasting.models.classical import forecast_classically
from encogpy.support.arrays import Flags, Floats, Integers

# A window has ten short seasons, or four long ones.
_LEAST_LENGTH, _MIDDLE_LENGTH = 120, 260
# Networks look back so many horizons, and so many steps, at most.
_MOST_HORIZONS, _MOST_LOOK_BACK = 5, 400
# Windows are worked through in blocks of so many values, which stay in the cache.
_BLOCK_VALUES = 1 << 17
# A window is lumpy if this proportion of its newest values are 0, or their mean exceeds their median by it.
_LUMPY = 0.15
_LUMPY_STEPS = 52
# The known inputs to which each series may respond in its own way, and the series that show whether they do.
_MOST_RESPONSES = 8
_MOST_JUDGED_SERIES = 200
_LEAST_JUDGED_SERIES = 3


class Outlook(NamedTuple):
    """Each array has a row for each origin. Those from `values` to `damped` are in `sizes`, without known effects.

    Attributes
    ----------
    sizes
        The mean size of the window's values.
    values, adjusted
        The newest of them, and those without their season. They are NaN before the series began.
    units
        The window's mean change over a season, by which MASE divides.
    roughness
        The mean step of its adjusted values.
    flat, theta, damped
        The classical forecasts.
    is_lumpy
        Whether its mean and its median lie far apart, as in intermittent or promoted sales.
    effects
        The known inputs' effects on the steps ahead, in the learned scale.
    responses
        The part of those that is the series' alone.
    usual_known, usual_effect
        The window's means of the known inputs and of their shared effect.
    """

    sizes: Floats
    values: Floats
    adjusted: Floats
    units: Floats
    roughness: Floats
    flat: Floats
    theta: Floats
    damped: Floats
    is_lumpy: Flags
    effects: Floats
    responses: Floats
    usual_known: Floats
    usual_effect: Floats

    @property
    def classical(self) -> Floats:
        """The mean of Theta and the damped trend. A lumpy window shows no trend through its noise."""
        return np.where(self.is_lumpy[:, None], self.flat, (self.theta + self.damped) / 2)

    def take(self, rows: Flags) -> "Outlook":
        """The outlook of some of the origins."""
        return Outlook._make(each[rows] for each in self)

    def restore(self, base: Base, forecasts: Floats) -> Floats:
        """Convert forecasts like the classical ones to the series' units, with the known inputs' effects."""
        return base.unscaled(base.scaled(forecasts * self.sizes) + self.effects)

    def remove(self, base: Base, values: Floats) -> Floats:
        """Undo `restore`."""
        return base.unscaled(base.scaled(values) - self.effects) / self.sizes


@dataclass(frozen=True, eq=False)
class Lookout:
    """How windows are read.

    Attributes
    ----------
    seasons
        Those that the classical forecasts look for, the shortest first.
    ridges
        For each known input, and then for each one's last value, the penalty on a series' departure from the shared
        effect. With 0 there is no departure.
    """

    seasons: tuple[int, ...]
    ridges: Floats

    @property
    def season(self) -> int:
        """The shortest season, or 1."""
        return min(self.seasons, default=1)

    @cached_property
    def length(self) -> int:
        """The steps in a window."""
        longest = max(self.seasons, default=1)
        return max(_LEAST_LENGTH, min(10 * longest, _MIDDLE_LENGTH), 4 * longest)

    def count_steps(self, horizons: int, horizon: int) -> int:
        """The steps in a look-back of so many horizons, each of a season or 4 steps at least."""
        return min(horizons * max(horizon, self.season, 4), _MOST_LOOK_BACK, self.length - self.season)

    def look(self, history: History, base: Base, smoothed: Smoothed, origins: Integers, horizon: int) -> Outlook:
        """Read the windows that end at these origins."""
        kept_steps = self.count_steps(_MOST_HORIZONS, horizon) + self.season
        inputs = np.flatnonzero(self.ridges)
        causes = _list_causes(history, inputs)
        surprises = _find_surprises(history, base, smoothed.values, causes) if len(inputs) else None

        def look_at(origins: Integers) -> Outlook:
            cells, is_inside = _list_cells(history, origins, self.length)
            ahead = origins[:, None] + np.arange(1, horizon + 1)
            weights = is_inside / is_inside.sum(axis=1, keepdims=True)
            usual_known = (weights[:, None] @ history.known[cells])[:, 0]
            learned, responses = smoothed.values[cells], np.zeros(ahead.shape)
            if surprises is not None:
                gram, moments, _ = _sum_products(surprises[cells] * is_inside[..., None])
                slopes = np.linalg.solve(gram + np.diag(self.ridges[inputs]), moments[..., None])
                usual = weights[:, None] @ causes[cells]
                past, responses = (((causes[each] - usual) @ slopes)[..., 0] for each in (cells, ahead))
                learned = learned - past * history.is_present[cells]
            values = np.where(is_inside, base.unscaled(learned), np.nan)
            sizes = np.maximum(np.nanmean(np.abs(values), axis=1, keepdims=True), 1e-300)
            values /= sizes
            adjusted, flat, theta, damped = forecast_classically(values, self.seasons, horizon)
            return Outlook(
                sizes,
                values[:, -kept_steps:].copy(),
                adjusted[:, -kept_steps:].copy(),
                _mean_change(values, self.season),
                _mean_change(adjusted, 1),
                flat,
                theta,
                damped,
                _are_lumpy(np.where(is_inside, history.values[cells], np.nan), self.season),
                smoothed.effects[ahead] + responses,
                responses,
                usual_known,
                np.sum(weights * smoothed.effects[cells], axis=1, keepdims=True),
            )

        blocks = np.array_split(origins, 1 + len(origins) * self.length // _BLOCK_VALUES)
        return Outlook._make(map(np.concatenate, zip(*map(look_at, blocks), strict=True)))


def _list_cells(history: History, origins: Integers, length: int) -> tuple[Integers, Flags]:
    """The cells of the windows that end at the origins, and which of them lie within their series."""
    back = np.arange(length)[::-1]
    ages = history.ages[origins, None]
    return origins[:, None] - np.minimum(back, ages), back <= ages


def _mean_change(windows: Floats, lag: int) -> Floats:
    """The mean size of each window's changes over so many steps. It is never quite 0."""
    changes = np.abs(windows[:, lag:] - windows[:, :-lag])
    counts = np.sum(~np.isnan(changes), axis=1, keepdims=True)
    return np.asarray(np.maximum(np.nansum(changes, axis=1, keepdims=True) / np.maximum(counts, 1), 1e-12))


def _are_lumpy(windows: Floats, season: int) -> Flags:
    """Whether each window's newest values are skewed or often 0, in a way that neither trend nor season explains."""
    recent = np.sort(windows[:, -max(_LUMPY_STEPS, 2 * season) :])
    counts = np.maximum(np.sum(~np.isnan(recent), axis=1), 1)
    means = np.nansum(recent, axis=1) / counts
    medians = recent[np.arange(len(recent)), counts // 2]
    is_skewed = (means - medians > _LUMPY * means) | (np.sum(recent == 0, axis=1) > _LUMPY * counts)
    newest = windows[:, -recent.shape[1] :]
    noise = np.minimum(_mean_change(newest, 1), _mean_change(newest, season))[:, 0]
    return np.asarray(is_skewed & (recent[:, 0] >= 0) & (noise > 2 * _LUMPY * means))


def _list_causes(history: History, inputs: Integers) -> Floats:
    """For each cell, some of its known inputs and those of the cell before: a second week's offer sells less."""
    previous = np.arange(len(history.values)) - (history.ages > 0)
    is_previous, columns = np.divmod(inputs, history.known.shape[1])
    known = history.known[:, columns]
    return np.where(is_previous, known[previous], known)


def _find_surprises(history: History, base: Base, values: Floats, causes: Floats) -> Floats:
    """For each cell, what the best smoother misses of these causes, and last of the values."""
    columns = np.column_stack([causes, values])
    return (
        base.find_surprises(history, columns) * (history.is_present & (history.ages >= base.smoothing.season))[:, None]
    )


def _sum_products(surprises: Floats) -> tuple[Floats, Floats, Floats]:
    """For windows of surprises: XᵀX, Xᵀy, and the mean of y²."""
    x, y = surprises[..., :-1], surprises[..., -1]
    with np.errstate(over="ignore"):
        squares = np.sum(y**2, axis=1) / np.maximum(np.count_nonzero(y, axis=1), 1)
    return x.transpose(0, 2, 1) @ x, (y[:, None] @ x)[:, 0], squares


def fit_lookout(history: History, base: Base, smoothed: Smoothed, seasons: tuple[int, ...]) -> Lookout:
    """Find the known inputs whose effects differ among the series, and by how much, as in empirical Bayes."""
    lookout = Lookout(seasons, np.zeros(2 * history.known.shape[1]))
    if not len(lookout.ridges) or len(history.lengths) < _LEAST_JUDGED_SERIES:
        return lookout
    last = np.maximum.reduceat(np.arange(len(history.values)) * history.is_present, history.starts)
    cells, is_inside = _list_cells(history, at_most(last, _MOST_JUDGED_SERIES), lookout.length)
    sample = history.take(np.isin(np.arange(len(history.values)), cells))
    causes = _list_causes(sample, np.arange(len(lookout.ridges)))
    surprises = np.zeros((*cells.shape, causes.shape[1] + 1))
    surprises[is_inside] = _find_surprises(sample, base, smoothed.values[cells[is_inside]], causes)
    gram, moments, noise = _sum_products(surprises)
    information = np.diagonal(gram, axis1=1, axis2=2) * (noise > 0)[:, None]
    excess = moments**2 / np.maximum(noise, 1e-300)[:, None] - information
    # The variance of the series' slopes, in units of their noise, by the method of moments.
    squares = np.sum(information**2, axis=0) + 1e-300
    variances = excess.sum(axis=0) / squares
    significance = excess.sum(axis=0) / np.sqrt(2 * squares)
    chosen = np.argsort(-significance, kind="stable")[:_MOST_RESPONSES]
    chosen = chosen[significance[chosen] > 3]
    lookout.ridges[chosen] = 1 / variances[chosen]
    return lookout
