"""A model's forecasts of the series of a table, whatever their sign, their last value and their clock."""

from dataclasses import replace

import numpy as np

from encogpy.errors import DataError
from encogpy.forecasting.bands import Bands
from encogpy.forecasting.inputs.rows import Rows
from encogpy.forecasting.models.model import SeriesModel
from encogpy.nn.predictor import finite_outputs
from encogpy.support.arrays import Floats
from encogpy.tables.table import shown

# A series has turned negative if most of so many of its newest values are.
_NEWEST_VALUES = 5


def forecast_ahead(model: SeriesModel, bands: Bands, rows: Rows, steps: int, level: float | None) -> list[Floats]:
    """Series by steps: the forecasts, and with a `level` the low and the high ends of their intervals.

    A change of the clocks may take the steps a little beyond the horizon.

    Raises
    ------
    DataError
        If a series has turned negative, and the model has learned logarithms.
    """
    history = rows.history
    has_negatives = np.bincount(history.series, history.values < 0) > 0
    if model.base.floor:
        _require_positive(rows)
    results = _forecast_steps(model, bands, rows, steps, level)
    if model.least == 0 and has_negatives.any():
        unbounded = replace(model, regression=replace(model.regression, least=-np.inf))
        results = np.where(has_negatives[:, None], _forecast_steps(unbounded, bands, rows, steps, level), results)
    finite_outputs(results[0])
    return list(results)


def _require_positive(rows: Rows) -> None:
    """A model of logarithms has nothing to say of a negative series."""
    history = rows.history
    lasts = rows.last_cells - rows.lags
    newest = np.maximum(lasts[:, None] - np.arange(_NEWEST_VALUES), history.starts[:, None])
    if (is_negative := np.mean(history.values[newest] < 0, axis=1) > 0.5).any():
        whose = f" of {shown(name)}" if (name := rows.names[int(np.argmax(is_negative))]) else ""
        raise DataError(
            f"The newest values{whose} are negative, and the forecaster has learned the logarithm of positive ones. "
            "Fit a forecaster to these rows."
        )


def _forecast_steps(model: SeriesModel, bands: Bands, rows: Rows, steps: int, level: float | None) -> Floats:
    """Results by series by steps. Those beyond the horizon are forecast from as many cells later."""
    results = _forecast_from(model, bands, rows, 0, level)
    if beyond := steps - model.horizon:
        for later in range(beyond % model.horizon or model.horizon, beyond + 1, model.horizon):
            further = _forecast_from(model, bands, rows, later, level)
            results = np.concatenate([results, further[..., results.shape[-1] - later :]], axis=-1)
    return results


def _forecast_from(model: SeriesModel, bands: Bands, rows: Rows, later: int, level: float | None) -> Floats:
    """Results by series by the horizon, from so many cells after each series' last."""
    forecasts = model.forecast(rows.history, rows.last_cells + later)
    if level is None:
        return forecasts.values[None]
    # A series whose last value lies further back is forecast further ahead, and errors grow as a power of that.
    steps = np.arange(1, model.horizon + 1)
    power = np.log(bands.growth[-1] / bands.growth[0]) / np.log(model.horizon) if model.horizon > 1 else 0.5
    widening = (1 + (rows.lags[:, None] + later) / steps) ** np.clip(power, 0, 1)
    ends = bands.find_ends(model, forecasts._replace(volatility=forecasts.volatility * widening), level)
    return np.array([forecasts.values, *ends])
