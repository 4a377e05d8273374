"""`Forecaster`, and `fit_forecaster`, which makes one."""

import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from encogpy.errors import DataError, OptionError, warn
from encogpy.forecasting import plot as plotting
from encogpy.forecasting import report
from encogpy.forecasting.backtest import Bands, backtest
from encogpy.forecasting.clock import zone_of
from encogpy.forecasting.history import History
from encogpy.forecasting.layout import Layout, Rows, layout_of
from encogpy.forecasting.learning import WindowModel, learn
from encogpy.nn.predictor import finite_outputs
from encogpy.runtime.devices import Device
from encogpy.support.checks import real_number, whole_number
from encogpy.support.options.kinds import Names
from encogpy.support.paths import PathLike
from encogpy.tables.frames import data_frame, in_zone, with_times_as_a_column
from encogpy.tables.read.options import TableOptions
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table, listed, shown
from encogpy.tabular.fitting import read_any
from encogpy.tabular.insight.plots import require_plottable

MAX_HORIZON = MAX_LAGS = 1000
_LEAST_VALUES = 12


def _read(
    table: Any, role: str, names: Iterable[str | None], reading: TableOptions, series: str | None, schema: Schema | None
) -> Table:
    if not isinstance(table, str | os.PathLike):
        table = with_times_as_a_column(table, [name for name in names if name])
    return read_any(table, role, reading, [series] if series else [], schema)


class Forecaster:
    """Forecasts all steps of a horizon at once, from any history of the kind that it was fitted on.

    `fit_forecaster` makes it. `scores` are those of its backtest, beside the last value's and the last season's.
    """

    _tested: plotting.Tested = ()

    def __init__(self, layout: Layout, model: WindowModel, bands: Bands, scores: dict[str, Any]) -> None:
        self._layout, self._model, self._bands, self.scores = layout, model, bands, scores

    def __repr__(self) -> str:
        return f"<Forecaster: {shown(self.target)}, {self.horizon} steps of {self._layout.clock}>"

    @property
    def target(self) -> str:
        return self._layout.target

    @property
    def horizon(self) -> int:
        return self._model.windowing.horizon

    def forecast(
        self, history: Any, future: Any = None, interval: float | None = None, *, plot: PathLike | None = None
    ) -> Any:
        """Return a DataFrame of the steps after each series' last value. The tables are files or DataFrames.

        `future` has the known columns for those steps, unless `history` ends with rows that have them and no target.
        With an `interval` such as 0.9, the target's low and high ends follow it. `plot` is a file to draw.
        """
        return data_frame(self._columns(history, future, interval, plot, TableOptions()))

    def _columns(
        self, history: Any, future: Any, interval: float | None, plot: PathLike | None, reading: TableOptions
    ) -> list[tuple[str, Any]]:
        require_plottable(plot)
        layout, model, horizon = self._layout, self._model, self.horizon
        widths = (
            None
            if interval is None
            else self._bands.half_widths(real_number("An interval's level", interval, above=0, below=1))
        )
        how = ((layout.time, layout.series), reading, layout.series, layout.schema)
        table = _read(history, "the history", *how)
        rows = layout.read(table, horizon)
        if future is not None and layout.known:
            layout.add_future(rows, _read(future, "the future", *how), horizon)
        self._require_enough(rows)
        for note in rows.notes:
            warn(note)
        if np.any(rows.history.values <= 0) and model.base.floor:
            warn(
                f"The forecaster has learned the logarithm of its target, and takes 0 or less for {model.base.floor:g}."
            )

        forecasts, volatility = model.forecasts(rows.history, rows.last_cells)
        results = {self.target: finite_outputs(model.in_own_units(forecasts))}
        if widths is not None:
            results |= {
                f"{self.target}_{end}": model.in_own_units(forecasts + side * volatility * widths)
                for end, side in (("low", -1), ("high", 1))
            }
        if plot is not None:
            plotting.draw(plot, layout, rows, list(results.values()), self._tested)
        times = layout.clock.after(rows.last_moments[:, None], np.arange(1, horizon + 1)).ravel()
        if layout.time and (zone := zone_of(table, table.find(layout.time))):
            times = in_zone(times, zone, layout.clock.ignores_summer_time)
        named = [(layout.series, rows.labels.repeat(horizon))] if layout.series else []
        return [
            *named,
            (layout.time or "step" + "_" * ("step" in (self.target, layout.series)), times),
            *((name, own.ravel()) for name, own in results.items()),
        ]

    def _require_enough(self, rows: Rows) -> None:
        layout, spans = self._layout, rows.history.ages[rows.last_cells] + 1

        def whose(index: int) -> str:
            return f" of {shown(rows.names[index])}" if layout.series else ""

        if spans.min() < self._model.least_steps:
            raise DataError(
                f"There is too little history{whose(int(spans.argmin()))}: a forecast needs "
                f"{self._model.least_steps} steps, and it has {spans.min()}."
            )
        lacking = ~rows.has_known[rows.last_cells[:, None] + np.arange(1, self.horizon + 1)]
        if layout.known and lacking.any():
            index, step = np.argwhere(lacking)[0].tolist()
            time = layout.clock.after(rows.last_moments[[index]], np.array([step + 1]))[0]
            when = str(time).removesuffix(".000").removesuffix("T00:00:00")
            raise DataError(
                f"The forecast{whose(index)} needs {listed(layout.known)} for each of its {self.horizon} steps, and "
                f"lacks it for {when}. Give those rows as the future, with --future."
            )


def fit_forecaster(
    table: Any,
    target: str,
    horizon: int = 12,
    time: str | None = None,
    lags: int | None = None,
    known: Names = (),
    series: str | None = None,
    *,
    ignore: Names = (),
    seed: int = 0,
    device: str | Device = "auto",
    verbose: bool = True,
) -> Forecaster:
    """Return a forecaster of the next `horizon` steps of the `target` column, of a file or a DataFrame.

    The `time` column, its step, the season and the `lags` are found from the data. `known` names columns whose future
    is known too, and the others count for their past. `series` names the column that tells several series apart.
    With `verbose`, the decisions and the backtest go to standard error. docs/forecasting.md has the details.
    """
    known, ignore = (
        [str(own) for own in ([names] if isinstance(names, str | int) else names)] for names in (known, ignore)
    )
    horizon = whole_number("horizon", horizon, at_least=1, at_most=MAX_HORIZON)
    lags = None if lags is None else whole_number("lags", lags, at_least=1, at_most=MAX_LAGS)
    seed, placement = whole_number("seed", seed, at_least=0), {"device": device, "engine": "auto"}
    if not isinstance(target, str | int):
        raise OptionError(f"A forecaster has one target, named as a column, not {target!r}.")
    time, series = (None if name is None else str(name) for name in (time, series))
    table = _read(table, "the table", (time, series), TableOptions(), series, None)
    layout, decisions = layout_of(table, str(target), time, series, known, ignore)
    rows, clock = layout.read(table, horizon), layout.clock
    values, needed = (
        np.bincount(rows.history.series, rows.history.is_present).max(),
        max(_LEAST_VALUES, 2 * horizon, 2 * (lags or 0)),
    )
    if values < needed:
        raise DataError(
            f"There is too little history: a horizon of {horizon}{f' with {lags} lags' if lags else ''} needs a series "
            f"of {needed:,} values, and {table.source} has {values:,.0f}."
        )
    if verbose:
        print(report.reading_text(table, layout, decisions, rows), file=sys.stderr, flush=True)

    def learned(history: History) -> WindowModel:
        return learn(history, clock.seasons, clock.cycles, horizon, lags, seed, placement)

    tested, model = backtest(rows.history, horizon, learned), learned(rows.history)
    scores = tested.scores(rows.history, clock.seasons[0] if clock.seasons else model.base.smoothing.season)
    forecaster = Forecaster(layout, model, Bands.of(tested.errors), scores)
    forecaster._tested = plotting.some_of(tested, layout, rows)
    if verbose:
        print(report.model_text(model), report.scores_text(scores), sep="\n", file=sys.stderr, flush=True)
    return forecaster
