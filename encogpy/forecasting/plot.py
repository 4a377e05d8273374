"""A picture of the first few series: their history, the backtest, and the forecast with its band."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.forecasting.backtest import Backtest
from encogpy.forecasting.inputs.layout import Layout
from encogpy.forecasting.inputs.rows import Rows
from encogpy.support.arrays import Floats
from encogpy.tabular.insight.canvas import Panel, legend_below, shortened

# Forecasts of the backtest: the series' name, the times and the values.
Tested: TypeAlias = Sequence[tuple[str, NDArray[Any], Floats]]

_MOST_SERIES = 4
# The history that is shown is so many horizons long, and so many steps at least.
_HORIZONS_SHOWN = 15
_LEAST_STEPS = 150


def _times(rows: Rows, cells: Any) -> NDArray[Any]:
    """The cells' places on the axis. Times with no date go by their steps, so that no year is made up."""
    return rows.moments_at(cells) if rows.times.is_dated or rows.times.are_numbers else rows.history.times[cells]


def _first_shown(rows: Rows, series: int, horizon: int) -> int:
    return int(max(rows.history.starts[series], rows.last_cells[series] - max(_LEAST_STEPS, _HORIZONS_SHOWN * horizon)))


def some_of(tested: Backtest, rows: Rows) -> Tested:
    """Pick the backtest's forecasts to draw: those of the series that are shown, a horizon apart."""
    paths = []
    horizon = tested.forecasts.shape[1]
    for series in rows.order[:_MOST_SERIES].tolist():
        last = rows.last_cells[series]
        is_shown = np.isin(tested.origins, np.arange(last - horizon, _first_shown(rows, series, horizon), -horizon))
        for origin, values in zip(tested.origins[is_shown], tested.forecasts[is_shown], strict=True):
            paths.append((rows.names[series], _times(rows, origin + np.arange(1, horizon + 1)), values))
    return paths


def panels_of(layout: Layout, rows: Rows, results: Sequence[Floats], tested: Tested) -> list[Panel]:
    """One for each series. `results` has the forecasts, and perhaps their band's two ends, as series by steps."""
    horizon = results[0].shape[1]

    def draw_series(series: int, axis: Any) -> None:
        last = rows.last_cells[series]
        marker = "." if horizon < 4 else None
        past = np.arange(_first_shown(rows, series, horizon), last + 1)
        ahead = last + np.arange(1, horizon + 1)
        axis.plot(_times(rows, past), rows.history.values[past], "k", linewidth=1, label="history")
        stretches = [(times, values) for name, times, values in tested if name == rows.names[series]]
        for index, (times, values) in enumerate(stretches):
            axis.plot(times, values, color="tab:orange", marker=marker, label=None if index else "backtest")
        times = _times(rows, ahead)
        forecast, *ends = (result[series] for result in results)
        axis.plot(times, forecast, color="tab:blue", marker=marker, label="forecast")
        if ends:
            axis.fill_between(times, *ends, color="tab:blue", alpha=0.2)
        axis.set(title=shortened(rows.names[series], 60), ylabel=shortened(layout.target, 30))
        legend_below(axis)

    return [partial(draw_series, series) for series in rows.order[:_MOST_SERIES].tolist()]
