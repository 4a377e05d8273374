"""A backtest as tables for the user, with the series' names and their times."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from encogpy.forecasting.backtest import Backtest
from encogpy.forecasting.inputs.layout import Layout
from encogpy.forecasting.inputs.rows import Rows
from encogpy.support.arrays import Floats

Columns: TypeAlias = list[tuple[str, Any]]


class BacktestTables(NamedTuple):
    """Named columns: a row for each of the `forecasts` that has a true value, and a row of `scores` for each series."""

    forecasts: Columns
    scores: Columns


def _name_apart(ours: Columns, theirs: Columns) -> Columns:
    """Our columns, with an underscore after a name that one of the user's has."""
    taken = {name for name, _ in theirs}
    return [(f"{name}_" if name in taken else name, values) for name, values in ours]


def tabulate_backtest(tested: Backtest, by_series: dict[str, Floats], layout: Layout, rows: Rows) -> BacktestTables:
    """Lay out the forecasts by series, origin and step, and the scores by series."""
    history, order = rows.history, np.argsort(tested.origins)
    origins, forecasts = tested.origins[order], tested.forecasts[order]
    which, steps = np.nonzero(history.is_present[origins[:, None] + np.arange(1, forecasts.shape[1] + 1)])
    cells = origins[which] + steps + 1
    places, truth = layout.identify(rows, cells), (layout.target, history.values[cells])
    key_count = len(layout.series)
    times = layout.identify(rows, origins[which])[key_count:]
    ours = [("origin" if len(times) == 1 else f"origin_{name}", values) for name, values in times]
    ours += [("ahead", steps + 1), ("forecast", forecasts[which, steps])]
    *origin, ahead, forecast = _name_apart(ours, [*places, truth])
    keys = layout.identify(rows, rows.last_cells[rows.order])[:key_count]
    scores = [(name, values[rows.order]) for name, values in by_series.items()]
    return BacktestTables([*places, *origin, ahead, truth, forecast], keys + _name_apart(scores, keys))
