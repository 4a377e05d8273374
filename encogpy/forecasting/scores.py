"""The scores of a backtest, beside those of simple baselines: over all series, and for each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.forecasting.backtest import Backtest
from encogpy.forecasting.history import History
from encogpy.forecasting.models.groups import group_means
from encogpy.support.arrays import Floats, Integers

# By the prefix of their scores.
BASELINES = {"last_value": "the last value", "last_season": "the last season", "mean": "the mean so far"}


def _divide(above: Floats, below: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return above / np.where(below != 0, below, np.nan)


def _measure_changes(history: History, season: int) -> Floats:
    """Each series' mean change over a season, by which MASE divides."""
    cells = np.flatnonzero(history.ages >= season)
    changes = np.abs(history.values[cells] - history.values[cells - season])
    is_there = ~np.isnan(changes)
    return group_means(history.series[cells[is_there]], changes[is_there], len(history.lengths))


def _forecast_baselines(history: History, origins: Integers, season: int, horizon: int) -> dict[str, Floats]:
    """Origins by steps, for each of the `BASELINES`."""
    sums, counts = history.totals(np.column_stack([np.nan_to_num(history.values), history.is_present]))[origins].T
    forecasts = (
        history.last_values(origins, 1, horizon),
        history.last_values(origins, season, horizon),
        np.repeat((sums / counts)[:, None], horizon, axis=1),
    )
    return dict(zip(BASELINES, forecasts, strict=True))


def _score_groups(forecasts: Floats, truth: Floats, groups: Integers, count: int) -> dict[str, Floats]:
    """The scores that need no scale, for each group of values."""
    errors = np.abs(forecasts - truth)
    largest = np.full(count, 1e-300)  # Squares of the errors themselves could overflow.
    np.maximum.at(largest, groups, errors)
    mae = group_means(groups, errors, count)
    return {
        "rmse": largest * np.sqrt(group_means(groups, np.square(errors / largest[groups]), count)),
        "mae": mae,
        "wape": _divide(mae, group_means(groups, np.abs(truth), count)),
        "total_ratio": _divide(group_means(groups, forecasts, count), group_means(groups, truth, count)),
    }


def score_backtest(tested: Backtest, history: History, season: int) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Score the forecasts and the baselines. A score that would divide by 0 is NaN.

    Returns
    -------
    scores : dict
        Over all the series. MASE is the mean of theirs.
    by_series : dict
        The same names, with an array of a score for each series.
    """
    origins, horizon = tested.origins, tested.forecasts.shape[1]
    truth = history.values[origins[:, None] + np.arange(1, horizon + 1)]
    is_scored = ~np.isnan(truth)
    series = history.series[origins[np.nonzero(is_scored)[0]]]
    count, changes = len(history.lengths), _measure_changes(history, season)
    scores: dict[str, Any] = {"horizon": horizon, "origins": len(origins), "season": season}
    by_series: dict[str, NDArray[Any]] = {"origins": np.bincount(history.series[origins], minlength=count)}
    baselines = _forecast_baselines(history, origins, season, horizon)
    for prefix, forecasts in [("", tested.forecasts), *((f"{name}_", each) for name, each in baselines.items())]:
        pairs = forecasts[is_scored], truth[is_scored]
        each = _score_groups(*pairs, series, count)
        each["mase"] = _divide(each["mae"], changes)
        overall = {name: float(value[0]) for name, value in _score_groups(*pairs, 0 * series, 1).items()}
        defined = each["mase"][~np.isnan(each["mase"])]
        overall["mase"] = float(defined.mean()) if len(defined) else np.nan
        for name in ("rmse", "mae", "mase", "wape", "total_ratio"):
            scores[prefix + name], by_series[prefix + name] = overall[name], each[name]
    return scores, by_series
