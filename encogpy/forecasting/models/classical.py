"""Classical forecasts, fitted to each window by itself: seasonal indices, and then Theta and a damped trend.

A window is a row of the values up to an origin, with NaN before its series began. Nothing is stored, and no setting is
picked: a grid of them is averaged by their likelihoods. Assimakopoulos and Nikolopoulos (2000); Gardner and McKenzie
(1985); Miller and Williams (2003) for the shrinking of the indices.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Floats

_SEASON_GAINS = np.array([0.1, 0.25, 0.5, 0.9])
_LEVEL_GAINS = (0.05, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
# The level's gain, the trend's gain as a proportion of that, and the damping.
_WITHOUT_TREND = np.array([(gain, 0.0, 0.0) for gain in _LEVEL_GAINS]).T
_WITH_TREND = np.array(
    [(gain, *trend) for gain, trend in product((0.1, 0.25, 0.45, 0.7, 1.0), ((0.02, 0.99), (0.15, 0.95), (0.4, 0.85)))]
).T
# The level and the trend are smoothed over so many of the newest steps.
_SMOOTHED_STEPS = 72
# A season multiplies where no value is below this proportion of the mean, and adds elsewhere.
_LEAST_PROPORTION = 0.02
_TINY = 1e-24


class Classical(NamedTuple):
    """For each window: its values without their season, and three forecasts, as windows by steps."""

    adjusted: Floats
    flat: Floats
    theta: Floats
    damped: Floats


def forecast_classically(windows: Floats, seasons: Sequence[int], horizon: int) -> Classical:
    """Forecast windows whose values are about 1 in size. The `seasons` are taken out in turn, shortest first."""
    multiplies = (np.nanmin(windows, axis=1) > _LEAST_PROPORTION * np.abs(np.nanmean(windows, axis=1)))[:, None]
    adjusted = np.where(multiplies, np.log(np.maximum(windows, _TINY)), windows)
    ahead = np.zeros((len(windows), horizon))
    for season in seasons:
        indices = _estimate_indices(adjusted, season, multiplies)
        adjusted = adjusted - indices[:, np.arange(-windows.shape[1], 0) % season]
        ahead += indices[:, np.arange(horizon) % season]
    adjusted = np.exp(adjusted, out=adjusted, where=multiplies)
    factors, terms = np.exp(ahead * multiplies), ahead * ~multiplies
    return Classical(adjusted, *(each * factors + terms for each in _extrapolate(adjusted, horizon)))


def _detrend(windows: Floats, season: int) -> Floats:
    """Subtract a centred moving average, which goes on in a straight line at both ends. Two seasons are needed."""
    length = windows.shape[1]
    counts = np.sum(~np.isnan(windows), axis=1, keepdims=True)
    totals = np.cumsum(np.nan_to_num(windows - windows[:, -1:]), axis=1)
    totals = np.hstack([np.zeros((len(windows), 1)), totals])
    means = (totals[:, season:] - totals[:, :-season]) / season
    if season % 2 == 0:
        means = (means[:, 1:] + means[:, :-1]) / 2
    last = means.shape[1] - 1
    first = np.minimum(length - counts, last)
    slopes = (means[:, -1:] - np.take_along_axis(means, first, axis=1)) / np.maximum(last - first, 1)
    places = np.arange(length) - season // 2
    nearest = np.clip(places, first, last)
    trend = windows[:, -1:] + np.take_along_axis(means, nearest, axis=1) + slopes * (places - nearest)
    return np.where(counts >= 2 * season, windows - trend, np.nan)


def _estimate_indices(windows: Floats, season: int, multiplies: Flags) -> Floats:
    """The seasonal indices of the next steps. They shrink to 0 as far as noise could explain them."""
    cycles = windows.shape[1] // season
    detrended = _detrend(windows[:, -cycles * season :], season).reshape(len(windows), cycles, season)
    gains = _SEASON_GAINS[:, None, None]
    indices = np.zeros((len(gains), len(windows), season))
    visits = np.zeros((len(windows), season))
    squares = np.zeros(indices.shape[:2])
    for cycle in detrended.transpose(1, 0, 2):
        is_present = ~np.isnan(cycle)
        errors = (np.nan_to_num(cycle) - indices) * is_present
        squares += np.einsum("gws,gws,ws->gw", errors, errors, visits / (visits + 1))
        visits += is_present
        indices += np.maximum(gains, 1 / np.maximum(visits, 1)) * errors
    compared = np.maximum(visits.sum(axis=1) - season, 1)
    indices -= indices.mean(axis=2, keepdims=True)
    # The variance of a smoothed mean, as a proportion of that of one value.
    proportion = np.maximum(gains[:, 0] / (2 - gains[:, 0]), season / (compared + season))
    noise = proportion * squares / compared
    kept = np.clip(1 - noise / (np.mean(indices**2, axis=2) + _TINY), 0, 1)
    mixed = np.einsum("gw,gws->ws", _weigh_by_likelihood(squares, compared / 2) * kept, indices)
    # Factors average 1, so that the adjusted values keep the level.
    return np.asarray(mixed - multiplies * np.log(np.exp(mixed * multiplies).mean(axis=1, keepdims=True)))


def _weigh_by_likelihood(squares: Floats, counts: Floats) -> Floats:
    """Settings by windows: proportions, from the sums of so many squared errors."""
    likelihoods = ((squares + _TINY) / (squares.min(axis=0) + _TINY)) ** (-counts / 2)
    return np.asarray(likelihoods / likelihoods.sum(axis=0))


def _fit_slopes(windows: Floats) -> Floats:
    """The slope of each window's least-squares line."""
    steps = np.where(np.isnan(windows), np.nan, np.arange(windows.shape[1]))
    steps -= np.nanmean(steps, axis=1, keepdims=True)
    return np.asarray(np.nansum(steps * windows, axis=1) / np.maximum(np.nansum(steps**2, axis=1), 1))


def _extrapolate(windows: Floats, horizon: int) -> tuple[Floats, Floats, Floats]:
    """Forecast by simple smoothing, by Theta, which adds half of the slope to that, and by a damped trend."""
    slopes = _fit_slopes(windows)
    recent = np.ascontiguousarray(windows[:, -_SMOOTHED_STEPS:].T)
    level_gain, trend_gain, damping = np.hstack([_WITHOUT_TREND, _WITH_TREND])[:, :, None]
    level, trend, squares = np.zeros((3, len(damping), len(windows)))
    counts = np.zeros(len(windows))
    for values in recent:
        is_present = ~np.isnan(values)
        trend *= damping
        level += trend
        errors = (np.nan_to_num(values) - level) * is_present
        squares += errors**2 * (counts / (counts + 1))
        counts += is_present
        level += np.maximum(level_gain, 1 / np.maximum(counts, 1)) * errors
        trend = np.where(counts > 1, trend + level_gain * trend_gain * errors, slopes * is_present)

    steps = np.arange(1, horizon + 1)
    simple = slice(_WITHOUT_TREND.shape[1])
    proportions = _weigh_by_likelihood(squares[simple], counts)
    flat = np.sum(proportions * level[simple], axis=0)[:, None]
    lag = np.sum(proportions * np.minimum(1 / level_gain[simple] - 1, (counts - 1) / 2), axis=0)[:, None]
    theta = flat + slopes[:, None] / 2 * (steps + lag)
    proportions = _weigh_by_likelihood(squares, counts)
    damped = np.sum(proportions * level, axis=0)[:, None] + (proportions * trend).T @ np.cumsum(damping**steps, axis=1)
    return np.broadcast_to(flat, theta.shape), theta, damped
