"""The regression on windows: the base forecast, ridge regressions, and for long histories networks for what is left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from encogpy.forecasting.history import History, at_most
from encogpy.forecasting.models.base import Base, Smoothed, proportions_by_error
from encogpy.forecasting.models.windows import FARTHEST, Windowing, Windows
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.losses.elementwise import SquaredError
from encogpy.nn.predictor import host_outputs
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.side_networks import SideTemplate, train_side_networks

_NETWORKS = SideTemplate((64, 64), SquaredError(), steps=500, learning_rate=0.01, l1=5e-4)
_LEAST_WINDOWS_FOR_NETWORKS = 500
# Beyond so many windows, or so many values in them, the origins are sampled.
_MOST_WINDOWS = 40_000
_MOST_VALUES = 1 << 23
# With more windows than this, the networks get more steps and a weaker penalty.
_FEW_WINDOWS = 6000
_FOLDS = 4
_MOST_LAGS = 60
# The ridge penalties to try, for each window.
_PENALTIES = np.geomspace(1e-4, 1e3, 15)
# A window with a larger error, in units of the usual one, counts as less.
_FAR = 4.0


@dataclass(frozen=True, eq=False)
class Regression:
    """`linear` is inputs by steps. The networks' outputs are added, in units of `network_unit`."""

    base: Base
    windowing: Windowing
    linear: Floats
    networks: Ensemble | None
    network_unit: float
    # Values that have never been below 0 are not forecast to be.
    least: float = -np.inf

    @property
    def least_steps(self) -> int:
        """The shortest history that it forecasts from."""
        return max(self.base.smoothing.season, self.windowing.lags // 2, 2)

    def forecast(self, history: History, smoothed: Smoothed, origins: Integers) -> Floats:
        """Origins by steps, in the learned scale."""
        windows = self.windowing.at(origins, history, self.base, smoothed)
        outputs = windows.inputs @ self.linear
        if self.networks:
            outputs += self.network_unit * host_outputs(self.networks, windows.inputs)[0]
        return windows.anchors + windows.units * outputs


def _fit_ridge(x: Floats, y: Floats, weights: Floats, folds: Integers) -> tuple[Floats, Floats]:
    """Return the coefficients, and each fold's outputs by the others. Penalties are mixed by those outputs' errors."""
    is_present = ~np.isnan(y)
    roots = np.sqrt(weights)[:, None]
    sizes = np.sqrt(np.mean(np.square(x * roots), axis=0))
    sizes = np.where(sizes > 1e-9, sizes, np.inf)
    x, y = x / sizes, np.nan_to_num(y)

    def solutions(rows: Any) -> Floats:
        """Penalties by inputs by steps. A step's missing targets are made up for by the others."""
        weighted = x[rows] * roots[rows]
        eigenvalues, eigenvectors = np.linalg.eigh(weighted.T @ weighted / max(len(weighted), 1))
        moments = weighted.T @ (y[rows] * roots[rows]) / np.maximum(is_present[rows].sum(axis=0), 1)
        penalised = np.maximum(eigenvalues, 0)[:, None] + _PENALTIES[:, None, None]
        return np.asarray(eigenvectors @ ((eigenvectors.T @ moments) / penalised))

    each = {fold: solutions(folds != fold) for fold in np.unique(folds).tolist()}
    squares = np.full(len(_PENALTIES), 1e-20)
    for fold, solved in each.items():
        rows = folds == fold
        squares += [
            np.sum(np.square((x[rows] @ solution - y[rows]) * roots[rows]), where=is_present[rows])
            for solution in solved
        ]
    proportions = proportions_by_error(squares, *y.shape)
    outputs = np.empty(y.shape)
    for fold, solved in each.items():
        outputs[folds == fold] = x[folds == fold] @ np.tensordot(proportions, solved, 1)
    return np.tensordot(proportions, solutions(slice(None)), 1) / sizes[:, None], outputs


def _fit_linear(windows: Windows, y: Floats, weights: Floats, folds: Integers) -> Floats:
    """Mix the base forecast, that with a correction, and a regression on the lags alone. Return inputs by steps."""
    inputs = windows.inputs
    horizon = y.shape[1]
    lags = windows.lags.shape[1]
    columns = np.arange(inputs.shape[1])
    base = np.eye(inputs.shape[1], horizon)
    plain, adjusted, others = np.split(columns[horizon:], [lags, 2 * lags])
    tried = [(base, windows.base)]
    for start, read in ((base, np.append(adjusted, others)), (0 * base, np.append(plain, others))):
        coefficients = start.copy()
        offsets = inputs @ start
        solved, outputs = _fit_ridge(inputs[:, read], y - offsets, weights, folds)
        coefficients[read] += solved
        tried.append((coefficients, offsets + outputs))
    squares = np.array([np.nansum(np.square(outputs - y) * weights[:, None]) for _, outputs in tried])
    proportions = proportions_by_error(squares + 1e-20, *y.shape)
    return np.tensordot(proportions, [coefficients for coefficients, _ in tried], 1)


def _choose_windowing(
    history: History, season: int, cycles: Sequence[float], horizon: int, lags: int | None
) -> Windowing:
    """Choose the lags and the cycles of a window, by the usual length of a series."""
    spans = np.maximum.reduceat(np.where(history.is_present, history.ages + 1, 0), history.starts)
    usual = int(np.median(spans[spans > 0]))
    lags = lags or max(1, min(max(2 * season + 1, horizon, 12), max(_MOST_LAGS, season + 1), usual // 3))
    # A long cycle gets its first two harmonics, once it has been seen twice.
    periods = tuple(cycle / harmonic for cycle in cycles if 2 * cycle <= spans.max() for harmonic in (1, 2))
    return Windowing(horizon, lags, max(lags, min(usual // 5, 30 * lags)), periods)


def fit_regression(
    history: History,
    base: Base,
    smoothed: Smoothed,
    cycles: Sequence[float],
    horizon: int,
    lags: int | None,
    seed: int,
    runner: Runner,
) -> Regression:
    """Fit corrections of the base to a history. The other parameters are those of a `Learner`."""
    season = base.smoothing.season
    windowing = _choose_windowing(history, season, cycles, horizon, lags)
    origins = history.origins(max(season + 1, windowing.lags // 2, 2), horizon)
    origins = at_most(origins, min(_MOST_WINDOWS, _MOST_VALUES // (2 * windowing.lags + horizon)))
    is_few = len(origins) < 2 * _FOLDS
    if len(history.lengths) == 1 and not is_few:
        windowing = replace(windowing, usual_volatility=float(np.median(smoothed.volatility[origins])))
    windows = windowing.at(history.starts[:1] if is_few else origins, history, base, smoothed)
    if is_few:
        return Regression(base, windowing, np.eye(windows.inputs.shape[1], horizon), None, 0.0)

    ahead = base.scaled(history.values)[origins[:, None] + np.arange(1, horizon + 1)]
    y = np.clip((ahead - windows.anchors) / windows.units, -FARTHEST, FARTHEST)
    missed = np.sqrt(np.nanmean(np.square(y - windows.base), axis=1))
    weights = 1 / np.maximum(missed / (_FAR * max(float(np.median(missed)), 1.0)), 1) ** 2
    # Neighbouring windows share their targets, so a fold is a stretch of time.
    folds = np.argsort(np.argsort(history.times[origins], kind="stable")) * _FOLDS // len(origins)
    linear = _fit_linear(windows, y, weights, folds)
    if len(origins) < _LEAST_WINDOWS_FOR_NETWORKS:
        return Regression(base, windowing, linear, None, 0.0)

    left = y - windows.inputs @ linear
    unit = max(float(np.sqrt(np.nanmean(np.square(left) * weights[:, None]))), 1e-9)
    data = Dataset(windows.inputs, left / unit, sample_weight=weights, allow_gaps=True)
    rows = TrainingSet(data, indicators=np.zeros(len(linear), np.bool_), seed=seed)
    plenty = max(1, len(origins) / _FEW_WINDOWS)
    template = replace(_NETWORKS, steps=round(plenty * _NETWORKS.steps), l1=_NETWORKS.l1 / plenty)
    networks, outputs = train_side_networks(template, rows, folds, _FOLDS, runner)
    before, after = (np.nansum(np.square(errors) * weights[:, None]) for errors in (left, left - unit * outputs))
    return Regression(base, windowing, linear, networks if after < before else None, unit)
