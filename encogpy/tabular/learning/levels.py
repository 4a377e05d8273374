"""A target's level over time, and how it may go on: a line whose level and whose slope may each be a random walk.

That is the local linear trend of Harvey (1989). The answers are averaged over the walks' rates, by their likelihood.
"""

from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Floats

LEAST_PERIODS = 8
# The rates that are tried for each walk, as proportions of the greatest that the levels could have.
_RATES = np.append(0, np.geomspace(1e-4, 1, 13))
# Beforehand, a level is as likely to wander as not, and a slope is not.
_CHANCES_OF_REST = 0.5, 0.9
# A trend goes on if it is this many standard errors.
_TREND_EVIDENCE = 2.5
# For the three factors of a season, chance exceeds this χ² about once in a thousand times.
_SEASON_EVIDENCE = 16.0
# The earlier half follows another rule if the later one alone gives a variance this many times less.
_CALMER = 4.0
_LEAST_VARIANCE = 1e-10


class Levels(NamedTuple):
    """Successive periods: their times in units of the trend, the target's levels, and the variances of those."""

    times: Floats
    values: Floats
    variances: Floats


class Continuation(NamedTuple):
    """A slope, and the variance of a forecast by it as a cubic in the time beyond the last."""

    slope: float
    growth: Floats

    @property
    def doubt(self) -> float:
        """That variance a quarter of the span ahead."""
        return float(np.polyval(self.growth[::-1], 0.5))


class _Fit(NamedTuple):
    """The last slope and further factors, their covariance, and what each walk's variance gains in a unit of time."""

    factors: Floats
    covariance: Floats
    rates: Floats


def _fit(levels: Levels, features: Floats | None = None, *, may_bend: bool = True) -> _Fit:
    """Generalised least squares at each pair of rates, weighted by the restricted likelihood."""
    # Counted back from the last period, the walks start at 0 there, and the line is the present one.
    ages, values = levels.times[-1] - levels.times, levels.values
    design = np.column_stack([np.ones(len(ages)), -ages, *([] if features is None else features.T)])
    younger, older = np.minimum.outer(ages, ages), np.maximum.outer(ages, ages)
    walks = np.array([younger, younger**2 * (older / 2 - younger / 6)])
    greatest = 2 * np.sum(np.diff(values) ** 2) / ages[0] * np.array([1, may_bend * (len(ages) / ages[0]) ** 2])
    rates = np.stack(np.meshgrid(_RATES, _RATES, indexing="ij"), axis=-1).reshape(-1, 2) * greatest
    priors = np.outer(*(np.where(_RATES, (1 - rest) / (len(_RATES) - 1), rest) for rest in _CHANCES_OF_REST)).ravel()

    noise = np.diag(levels.variances + _LEAST_VARIANCE * (1 + greatest[0]))
    roots = np.linalg.cholesky(np.tensordot(rates, walks, 1) + noise)
    whitened = np.linalg.solve(roots, np.column_stack([design, values])[None])
    x, y = whitened[..., :-1], whitened[..., -1:]
    precisions = x.swapaxes(1, 2) @ x
    precisions += 1e-10 * np.eye(design.shape[1]) * (precisions + 1)
    covariances = np.linalg.inv(precisions)
    factors = covariances @ (x.swapaxes(1, 2) @ y)
    deviances = np.sum((y - x @ factors) ** 2, axis=(1, 2)) + np.linalg.slogdet(precisions)[1]
    deviances += 2 * np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    weights = priors * np.exp((deviances.min() - deviances) / 2)
    weights /= weights.sum()
    mean = np.tensordot(weights, factors, 1)
    covariance = np.tensordot(weights, covariances + (factors - mean) * (factors - mean).swapaxes(1, 2), 1)
    return _Fit(mean[1:, 0], covariance[1:, 1:], weights @ rates)


def season_of(levels: Levels, year: Floats) -> Floats:
    """Return the factors on the inputs of the time of `year`, or zeros unless the levels clearly repeat."""
    fit = _fit(levels, year)
    factors = fit.factors[1:]
    evidence = factors @ np.linalg.pinv(fit.covariance[1:, 1:]) @ factors
    return np.asarray(factors * (evidence > _SEASON_EVIDENCE))


def continuation_of(levels: Levels) -> Continuation:
    """Return how the levels go on after the time 1, where the forecast starts from the level 0."""
    whole = _continue(levels)
    later = _continue(Levels(*(column[-max(len(column) // 2, LEAST_PERIODS) :] for column in levels)))
    return later if _CALMER * later.doubt < whole.doubt else whole


def _clearly_shows(fit: _Fit, slope: float) -> bool:
    """Whether a fit's own slope is beyond chance, and points the same way as this one."""
    return bool(fit.factors[0] * slope > 0 and fit.factors[0] ** 2 > _TREND_EVIDENCE**2 * fit.covariance[0, 0])


def _continue(levels: Levels) -> Continuation:
    """Only a clear slope goes on, and less of it if it has been fading."""
    fit = _fit(levels)
    slope, variance, (wandering, bending) = float(fit.factors[0]), float(fit.covariance[0, 0]), fit.rates
    kept = 0.0
    # A bend makes the last slope unsure, however clearly the level has been rising all along.
    if _clearly_shows(fit, slope) or _clearly_shows(_fit(levels, may_bend=False), slope):
        usual = abs(np.polyfit(levels.times, levels.values, 1)[0])
        kept = slope * min(1.0, (abs(slope) + np.sqrt(variance)) / max(usual, abs(slope)))
    rest = 1 - levels.times[-1]
    lag = max((levels.values[-1] + kept * rest) ** 2 - 2 * levels.variances[-1], 0)
    growth = [lag + wandering * rest, wandering, max(variance, (kept - slope) ** 2), bending / 3]
    return Continuation(kept, np.array(growth))
