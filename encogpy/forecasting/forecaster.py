"""`Forecaster`, and `fit_forecaster`, which makes one."""

import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from encogpy.errors import DataError, warn
from encogpy.forecasting import plot as plotting
from encogpy.forecasting import report
from encogpy.forecasting.backtest import fit_model
from encogpy.forecasting.backtest_tables import BacktestTables, tabulate_backtest
from encogpy.forecasting.bands import Bands
from encogpy.forecasting.layout import Layout, Rows, layout_of
from encogpy.forecasting.models.model import Learner, SeriesModel
from encogpy.forecasting.options import ForecastArguments
from encogpy.forecasting.scores import score_backtest
from encogpy.nn.predictor import finite_outputs
from encogpy.support.checks import real_number
from encogpy.support.options.calling import takes
from encogpy.support.paths import PathLike
from encogpy.support.portable import Portable
from encogpy.support.spelling import option
from encogpy.tables.frames import data_frame, with_times_as_a_column
from encogpy.tables.read.options import TableOptions
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table, listed, shown
from encogpy.tabular.fitting import read_any
from encogpy.tabular.insight.plots import require_plottable
from encogpy.training.options import Placement

if TYPE_CHECKING:
    from pandas import DataFrame

_LEAST_VALUES = 12


def _read(
    table: Any, role: str, names: Iterable[str | None], reading: TableOptions, series: str | None, schema: Schema | None
) -> Table:
    """A file or a DataFrame as a table. An index that has one of the `names`, or holds dates, becomes a column."""
    if not isinstance(table, str | os.PathLike):
        table = with_times_as_a_column(table, [name for name in names if name])
    return read_any(table, role, reading, [series] if series else [], schema)


class Forecaster(Portable):
    """Forecasts all steps of a horizon at once, from any history of the kind that it was fitted on.

    `fit_forecaster` makes it, `save` stores it, and `load` opens it again.

    Attributes
    ----------
    scores : dict
        The "rmse", "mae", "mase", "wape" and "total_ratio" of its backtest. The same names after "last_value_",
        "last_season_" and "mean_" are those of the baselines.
    """

    def __init__(
        self,
        layout: Layout,
        model: SeriesModel,
        bands: Bands,
        scores: dict[str, Any],
        tested: plotting.Tested = (),
        tables: BacktestTables | None = None,
    ) -> None:
        self._layout = layout
        self._model = model
        self._bands = bands
        self.scores = scores
        # Some of the backtest, for plots. A file does not hold it.
        self._tested = tested
        self._tables = tables

    def __repr__(self) -> str:
        return f"<Forecaster: {shown(self.target)}, {self.horizon} steps of {self._layout.clock}>"

    @property
    def target(self) -> str:
        """The column that it forecasts."""
        return self._layout.target

    @property
    def horizon(self) -> int:
        """How many steps it forecasts."""
        return self._model.horizon

    @property
    def backtest(self) -> "DataFrame | None":
        """The forecasts that `scores` rest on, or None if the forecaster was loaded from a file.

        A row has the series, the time, the "origin" and the steps "ahead" of it, the target and the "forecast".
        """
        return data_frame(self._tables.forecasts) if self._tables else None

    @property
    def scores_by_series(self) -> "DataFrame | None":
        """A row of `scores` for each series, or None if the forecaster was loaded from a file."""
        return data_frame(self._tables.scores) if self._tables else None

    def forecast(
        self, history: Any, future: Any = None, interval: float | None = None, *, plot: PathLike | None = None
    ) -> "DataFrame":
        """Forecast the steps after each series' last value.

        Parameters
        ----------
        history : DataFrame or path
            The past of one or more series, which need not be those of the fit.
        future : DataFrame or path, optional
            The known columns for those steps. It is not needed if `history` ends with rows that lack only the target.
        interval : float, optional
            A level such as 0.9, for an interval that should hold that proportion of the true values.
        plot : str or path, optional
            A picture to draw, of the history, the backtest and the forecast.

        Returns
        -------
        DataFrame
            `horizon` rows for each series: the series, the time, the target, and with an interval its low and high
            ends.

        Raises
        ------
        DataError
            If a known column is lacking for one of the steps.
        """
        return data_frame(self._columns(history, future, interval, plot, TableOptions()))

    def _columns(
        self, history: Any, future: Any, interval: float | None, plot: PathLike | None, reading: TableOptions
    ) -> list[tuple[str, Any]]:
        require_plottable(plot)
        layout, model, horizon = self._layout, self._model, self.horizon
        if interval is not None:
            interval = real_number("An interval's level", interval, above=0, below=1)

        def read(table: Any, role: str) -> Table:
            return _read(table, role, (layout.time, layout.series), reading, layout.series, layout.schema)

        table = read(history, "the history")
        rows = layout.read(table, horizon)
        if future is not None and layout.known:
            layout.add_future(rows, read(future, "the future"), horizon)
        self._require_known(rows)
        for note in (*rows.notes, *report.history_notes(model, rows.history, rows.last_cells, rows.names)):
            warn(note)

        forecasts = model.forecast(rows.history, rows.last_cells)
        results = {self.target: finite_outputs(forecasts.values)}
        if interval is not None:
            low, high = self._bands.find_ends(model, forecasts, interval)
            results |= {f"{self.target}_low": low, f"{self.target}_high": high}
        if plot is not None:
            plotting.draw(plot, layout, rows, list(results.values()), self._tested)
        cells = (rows.last_cells[:, None] + np.arange(1, horizon + 1)).ravel()
        return [*layout.identify(rows, cells), *((name, values.ravel()) for name, values in results.items())]

    def _require_known(self, rows: Rows) -> None:
        """Each series needs the known columns for every step of its future."""
        layout = self._layout

        def whose(index: int) -> str:
            return f" of {shown(rows.names[index])}" if layout.series else ""

        lacking = ~rows.has_known[rows.last_cells[:, None] + np.arange(1, self.horizon + 1)]
        if layout.known and lacking.any():
            index, step = np.argwhere(lacking)[0].tolist()
            time = layout.clock.after(rows.last_moments[[index]], np.array([step + 1]))[0]
            when = str(time).removesuffix(".000").removesuffix("T00:00:00")
            raise DataError(
                f"The forecast{whose(index)} needs {listed(layout.known)} for each of its {self.horizon} steps, and "
                f"lacks it for {when}. Give those rows as the future, with {option('future')}."
            )


def description_of(forecaster: Forecaster) -> str:
    """What `encogpy info` says of its columns and its model."""
    layout = forecaster._layout
    lines = (
        f"target: {shown(layout.target)}",
        f"step: {layout.clock}",
        f"inputs: {listed(layout.encoding.inputs, 100)}",
        f"known: {listed(layout.known, 100)}",
        report.model_text(forecaster._model),
    )
    return "\n".join(lines)


def forecast_columns(
    forecaster: Forecaster,
    history: Any,
    future: Any,
    *,
    interval: float | None,
    plot: PathLike | None,
    reading: TableOptions,
) -> list[tuple[str, Any]]:
    """`Forecaster.forecast` for the command line, which says how to read the files and needs no DataFrame."""
    return forecaster._columns(history, future, interval, plot, reading)


@takes(ForecastArguments)
def fit_forecaster(arguments: ForecastArguments) -> Forecaster:
    """Make a forecaster of the next steps of a time series, or of many, and score it by a backtest.

    The column of time, its step, the season and the lags are found from the data, unless they are given.

    Returns
    -------
    Forecaster
        It forecasts from any later history too, with no new fit.

    Raises
    ------
    DataError
        If a column is not found, the times are not in even steps, or the history is too short.
    OptionError
        If an option is out of range.

    Examples
    --------
    >>> history = {"t": np.arange(40), "sales": np.tile([10.0, 20.0, 30.0, 20.0], 10)}
    >>> forecaster = eg.fit_forecaster(history, "sales", horizon=4, device="numpy", verbose=False)
    >>> forecaster.forecast(history)["sales"].round().tolist()
    [10.0, 20.0, 30.0, 20.0]
    """
    time = arguments.time
    series = arguments.series
    horizon = arguments.horizon
    lags = arguments.lags
    table = _read(arguments.table, "the table", (time, series), TableOptions(), series, None)
    layout, decisions = layout_of(table, arguments.target, time, series, arguments.known, arguments.ignore)
    rows = layout.read(table, horizon)
    clock = layout.clock
    values = np.bincount(rows.history.series, rows.history.is_present).max()
    needed = max(_LEAST_VALUES, 2 * horizon, 2 * (lags or 0))
    if values < needed:
        raise DataError(
            f"There is too little history: a horizon of {horizon}{f' with {lags} lags' if lags else ''} needs a series "
            f"of {needed:,} values, and {table.source} has {values:,.0f}."
        )
    if arguments.verbose:
        print(report.reading_text(table, layout, decisions, rows), file=sys.stderr, flush=True)

    learner = Learner(clock.seasons, clock.cycles, horizon, lags, arguments.seed, Placement(device=arguments.device))
    model, bands, tested = fit_model(rows.history, learner)
    season = clock.seasons[0] if clock.seasons else model.base.smoothing.season
    scores, by_series = score_backtest(tested, rows.history, season)
    tables = tabulate_backtest(tested, by_series, layout, rows)
    forecaster = Forecaster(layout, model, bands, scores, plotting.some_of(tested, layout, rows), tables)
    if arguments.verbose:
        print(report.model_text(model), report.scores_text(scores), sep="\n", file=sys.stderr, flush=True)
    return forecaster
