"""Intervals about forecasts, from the errors of a backtest."""

from dataclasses import dataclass

import numpy as np

from encogpy.forecasting.history import at_most
from encogpy.forecasting.models.model import Forecasts, SeriesModel
from encogpy.nn.calibration import MOST_RESIDUALS, conformal_quantile
from encogpy.support.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class Bands:
    """An error's size is a ratio, times the volatility at its origin, times the `growth` at its step."""

    growth: Floats
    ratios: Floats

    @classmethod
    def of(cls, errors: Floats, is_recent: Flags) -> "Bands":
        """Fit the bands to errors: origins by steps, in volatilities, and NaN where there was no value.

        All of them give the growth, and the recent ones the ratios.
        """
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
        ratios = (np.abs(errors) / growth)[is_recent & ~np.isnan(errors)]
        return cls(growth, ratios[at_most(np.arange(len(ratios)), MOST_RESIDUALS)])

    def half_widths(self, level: float) -> Floats:
        """For each step, in volatilities, half the width of a band that covers this proportion of the values."""
        return conformal_quantile(self.ratios, np.ones(len(self.ratios)), level) * self.growth

    def find_ends(self, model: SeriesModel, forecasts: Forecasts, level: float) -> tuple[Floats, Floats]:
        """The low and the high ends of intervals that hold this proportion of the values."""
        unscaled, widths = model.base.unscaled, forecasts.volatility * self.half_widths(level)

        def find_end(side: int) -> Floats:
            ordinary = unscaled(forecasts.centres + side * widths)
            at_event = forecasts.values + forecasts.spreads * (ordinary - unscaled(forecasts.centres))
            return np.maximum(np.where(forecasts.is_event, at_event, ordinary), model.least)

        return np.minimum(find_end(-1), forecasts.values), np.maximum(find_end(1), forecasts.values)
