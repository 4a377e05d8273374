"""A rolling backtest: each stretch of the last third is forecast by a model of what came before it."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from encogpy.errors import DataError
from encogpy.forecasting.history import History, at_most
from encogpy.forecasting.learning import WindowModel
from encogpy.nn.calibration import MOST_RESIDUALS, conformal_quantile
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.insight.scores import Predictions

# Testing starts at this quantile of the times, and what follows is cut into so many stretches.
_FIRST_CUT = 2 / 3
_STRETCHES = 3
# From so many values on, one more third changes a model little, and one stretch serves.
_MANY_VALUES = 20_000
# Beyond this many forecast values, the origins are sampled.
_MOST_FORECASTS = 1 << 19


@dataclass(frozen=True, eq=False)
class Bands:
    """An error's size is a ratio, times the volatility at its origin, times the `growth` at its step."""

    growth: Floats
    ratios: Floats

    @classmethod
    def of(cls, errors: Floats) -> "Bands":
        """Fit the bands to errors: origins by steps, in volatilities, and NaN where there was no value."""
        sizes = np.ma.masked_invalid(np.abs(errors))
        steps = np.log(np.arange(1, errors.shape[1] + 1))
        sizes = np.ma.minimum(sizes, 10 * np.quantile(sizes.compressed(), 0.9))
        counts = sizes.count(axis=0)
        means = np.maximum(sizes.mean(axis=0).filled(0), 1e-12)
        # Few origins cannot show each step's own size, but they can show a power of the step.
        centered = steps - np.average(steps, weights=counts)
        power = np.clip(counts @ (centered * np.log(means)) / max(counts @ centered**2, 1e-12), 0, 1)
        smooth = np.exp(np.average(np.log(means), weights=counts) + power * centered)
        trust = counts / (counts + 20 * len(steps))
        growth = trust * means + (1 - trust) * smooth
        ratios = (np.abs(errors) / growth)[~np.isnan(errors)]
        return cls(growth, ratios[at_most(np.arange(len(ratios)), MOST_RESIDUALS)])

    def half_widths(self, level: float) -> Floats:
        """For each step, in volatilities, half the width of a band that covers this proportion of the values."""
        return conformal_quantile(self.ratios, np.ones(len(self.ratios)), level) * self.growth


@dataclass(frozen=True, eq=False)
class Backtest:
    """Origins by steps: the `forecasts` in the table's units, and their `errors` as `Bands` takes them."""

    origins: Integers
    forecasts: Floats
    errors: Floats

    def scores(self, history: History, season: int) -> dict[str, Any]:
        """The errors of the forecasts, and those of repeating the last value or the last season."""
        horizon = self.forecasts.shape[1]
        truth = history.values[self.origins[:, None] + np.arange(1, horizon + 1)].reshape(-1, 1)

        def score_forecasts(forecasts: Floats) -> dict[str, float]:
            return Predictions(forecasts.reshape(-1, 1), truth, None, [""]).scores()

        model_scores = score_forecasts(self.forecasts)
        found = {"horizon": horizon, "origins": len(self.origins), "season": season}
        baselines = {
            name: score_forecasts(history.last_values(self.origins, length, horizon))
            for name, length in (("last_value", 1), ("last_season", season))
        }
        return (
            found
            | {name: model_scores[name] for name in ("rmse", "mae")}
            | {f"{name}_{score}": scores[score] for name, scores in baselines.items() for score in ("rmse", "mae")}
        )


def backtest(history: History, horizon: int, learn: Callable[[History], WindowModel]) -> Backtest:
    """Forecast each stretch of the last third by the model that `learn` makes of the history before it."""
    times = history.times[history.is_present]
    parts = []
    stretches = 1 if len(times) > _MANY_VALUES else _STRETCHES
    cuts = np.unique(np.quantile(times, np.linspace(_FIRST_CUT, 1, stretches + 1)[:-1], method="higher"))
    for cut, end in pairwise([*cuts.tolist(), np.inf]):
        seen = history.before(cut)
        seen = seen.take(seen.is_present[seen.starts][seen.series])
        if not len(seen.origins(4, horizon)):
            continue
        model = learn(seen)
        origins = history.origins(model.least_steps, horizon)
        origins = origins[(history.times[origins] + 1 >= cut) & (history.times[origins] + 1 < end)]
        if len(origins := at_most(origins, _MOST_FORECASTS // horizon // stretches)):
            forecasts, volatility = model.forecasts(history, origins)
            truth = model.base.scaled(history.values)[origins[:, None] + np.arange(1, horizon + 1)]
            parts.append((origins, model.in_series_units(forecasts), (truth - forecasts) / volatility))
    if not parts:
        raise DataError("No series goes on long enough into the last third of the rows to be tested there.")
    return Backtest(*map(np.concatenate, zip(*parts, strict=True)))
