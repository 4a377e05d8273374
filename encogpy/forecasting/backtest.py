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

_FIRST_CUT, _STRETCHES = 2 / 3, 3
# From so many values on, one more third changes a model little, and one stretch serves.
_MANY_VALUES, _MOST_FORECASTS = 20_000, 1 << 19


@dataclass(frozen=True, eq=False)
class Bands:
    """An error's size is a ratio, times the volatility at its origin, times the `growth` at its step."""

    growth: Floats
    ratios: Floats

    @classmethod
    def of(cls, errors: Floats) -> "Bands":
        """They are origins by steps, in volatilities, and NaN where there was no value."""
        sizes, steps = np.ma.masked_invalid(np.abs(errors)), np.log(np.arange(1, errors.shape[1] + 1))
        sizes = np.ma.minimum(sizes, 10 * np.quantile(sizes.compressed(), 0.9))
        counts, means = sizes.count(axis=0), np.maximum(sizes.mean(axis=0).filled(0), 1e-12)
        # Few origins cannot show each step's own size, but they can show a power of the step.
        centered = steps - np.average(steps, weights=counts)
        power = np.clip(counts @ (centered * np.log(means)) / max(counts @ centered**2, 1e-12), 0, 1)
        smooth = np.exp(np.average(np.log(means), weights=counts) + power * centered)
        trust = counts / (counts + 20 * len(steps))
        growth = trust * means + (1 - trust) * smooth
        ratios = (np.abs(errors) / growth)[~np.isnan(errors)]
        return cls(growth, ratios[at_most(np.arange(len(ratios)), MOST_RESIDUALS)])

    def half_widths(self, level: float) -> Floats:
        return conformal_quantile(self.ratios, np.ones(len(self.ratios)), level) * self.growth


@dataclass(frozen=True, eq=False)
class Backtest:
    """Origins by steps: the `forecasts` in the table's units, and their `errors` as `Bands` takes them."""

    origins: Integers
    forecasts: Floats
    errors: Floats

    def scores(self, history: History, season: int) -> dict[str, Any]:
        horizon = self.forecasts.shape[1]
        truth = history.values[self.origins[:, None] + np.arange(1, horizon + 1)].reshape(-1, 1)

        def of(forecasts: Floats) -> dict[str, float]:
            return Predictions(forecasts.reshape(-1, 1), truth, None, [""]).scores()

        own, found = of(self.forecasts), {"horizon": horizon, "origins": len(self.origins), "season": season}
        baselines = {
            name: of(history.last_values(self.origins, length, horizon))
            for name, length in (("last_value", 1), ("last_season", season))
        }
        return (
            found
            | {name: own[name] for name in ("rmse", "mae")}
            | {f"{name}_{score}": scores[score] for name, scores in baselines.items() for score in ("rmse", "mae")}
        )


def backtest(history: History, horizon: int, learn: Callable[[History], WindowModel]) -> Backtest:
    times, parts = history.times[history.is_present], []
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
            parts.append((origins, model.in_own_units(forecasts), (truth - forecasts) / volatility))
    if not parts:
        raise DataError("No series goes on long enough into the last third of the rows to be tested there.")
    return Backtest(*map(np.concatenate, zip(*parts, strict=True)))
