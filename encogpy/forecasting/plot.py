"""A picture of the first few series: their history, the backtest, and the forecast with its band."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.forecasting.backtest import Backtest
from encogpy.forecasting.layout import Layout, Rows
from encogpy.support.arrays import Floats
from encogpy.support.paths import PathLike
from encogpy.tabular.insight.plots import draw_panels, shortened

# Forecasts of the backtest: the series' name, the times and the values.
Tested: TypeAlias = Sequence[tuple[str, NDArray[Any], Floats]]

_MOST_SERIES, _LEAST_STEPS, _HORIZONS_SHOWN = 4, 150, 15


def _times(layout: Layout, rows: Rows, series: int, cells: Any) -> NDArray[Any]:
    return layout.clock.after(rows.last_moments[[series]], cells - rows.last_cells[series])


def _first_shown(rows: Rows, series: int, horizon: int) -> int:
    return int(max(rows.history.starts[series], rows.last_cells[series] - max(_LEAST_STEPS, _HORIZONS_SHOWN * horizon)))


def some_of(tested: Backtest, layout: Layout, rows: Rows) -> Tested:
    """Those that do not overlap."""
    paths, horizon = [], tested.forecasts.shape[1]
    for series, last in enumerate(rows.last_cells[:_MOST_SERIES].tolist()):
        is_shown = np.isin(tested.origins, np.arange(last - horizon, _first_shown(rows, series, horizon), -horizon))
        for origin, values in zip(tested.origins[is_shown], tested.forecasts[is_shown], strict=True):
            paths.append((rows.names[series], _times(layout, rows, series, origin + np.arange(1, horizon + 1)), values))
    return paths


def draw(path: PathLike, layout: Layout, rows: Rows, results: Sequence[Floats], tested: Tested) -> None:
    """`results` has the forecasts, and perhaps their two ends, as series by steps."""
    horizon = results[0].shape[1]

    def panel(series: int, axis: Any) -> None:
        last, marker = rows.last_cells[series], "." if horizon < 4 else None
        past, ahead = np.arange(_first_shown(rows, series, horizon), last + 1), last + np.arange(1, horizon + 1)
        axis.plot(_times(layout, rows, series, past), rows.history.values[past], "k", linewidth=1, label="history")
        for index, (_, times, values) in enumerate(own for own in tested if own[0] == rows.names[series]):
            axis.plot(times, values, color="tab:orange", marker=marker, label=None if index else "backtest")
        times, (forecast, *ends) = _times(layout, rows, series, ahead), (own[series] for own in results)
        axis.plot(times, forecast, color="tab:blue", marker=marker, label="forecast")
        if ends:
            axis.fill_between(times, *ends, color="tab:blue", alpha=0.2)
        axis.set(title=shortened(rows.names[series], 60), ylabel=shortened(layout.target, 30))
        axis.legend(frameon=False)

    draw_panels(path, [partial(panel, series) for series in range(min(len(rows.names), _MOST_SERIES))], is_wide=True)
