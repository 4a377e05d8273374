"""`Forecaster`, and `fit_forecaster`, which makes one."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from encogpy.errors import DataError, warn
from encogpy.forecasting import html_report, report
from encogpy.forecasting import plot as plotting
from encogpy.forecasting.backtest import fit_model
from encogpy.forecasting.backtest_tables import BacktestTables, tabulate_backtest
from encogpy.forecasting.bands import Bands
from encogpy.forecasting.inputs.absence import MEANINGS
from encogpy.forecasting.inputs.layout import Layout
from encogpy.forecasting.inputs.reading import read_as_learned, read_for_forecast, read_series_table
from encogpy.forecasting.inputs.roles import in_long_form, layout_of
from encogpy.forecasting.models.model import Learner, SeriesModel
from encogpy.forecasting.options import ForecastArguments
from encogpy.forecasting.predicting import forecast_ahead
from encogpy.forecasting.scores import score_backtest
from encogpy.support.checks import one_of, real_number
from encogpy.support.options.calling import takes
from encogpy.support.paths import PathLike
from encogpy.support.portable import Portable
from encogpy.tables.frames import data_frame
from encogpy.tables.read.options import TableOptions
from encogpy.tables.table import Table, listed, shown
from encogpy.tabular.insight.canvas import Canvas, draw_panels, require_plottable
from encogpy.tabular.reporting.page import require_reportable
from encogpy.training.options import Placement

if TYPE_CHECKING:
    from pandas import DataFrame

_LEAST_VALUES = 12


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
        table: Any = None,
    ) -> None:
        self._layout = layout
        self._model = model
        self._bands = bands
        self.scores = scores
        # Some of the backtest, for plots. A file does not hold it.
        self._tested = tested
        self._tables = tables
        # The history of the fit, for a report. Neither a file nor a pickle holds it.
        self._table = table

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
        self,
        history: Any,
        future: Any = None,
        interval: float | None = None,
        *,
        plot: Canvas | None = None,
        absent: str | None = None,
    ) -> "DataFrame":
        """Forecast the steps after a table's last value.

        Parameters
        ----------
        history : DataFrame or path
            The past of one or more series, which need not be those of the fit.
        future : DataFrame or path, optional
            The known columns for those steps. It is not needed if `history` ends with rows that lack only the target.
        interval : float, optional
            A level such as 0.9, for an interval that should hold that proportion of the true values.
        plot : path, Axes or True, optional
            Where to draw the history, the backtest and the forecast, as for `TableModel.score`.
        absent : {"zero", "unknown"}, optional
            What a period with no row means in this history. By default, what it meant in the fit.

        Returns
        -------
        DataFrame
            `horizon` rows for each series: the series, the time, the target, and with an interval its low and high
            ends. Times that a series never has are left out.

        Raises
        ------
        DataError
            If the times have another step than the forecaster's, a known column is lacking for one of the steps, or it
            matters what a period with no row means and nothing tells.
        OptionError
            If there is a `future`, and no known column.
        """
        return data_frame(self._columns(history, future, interval, plot, absent, TableOptions()))

    def _columns(
        self,
        history: Any,
        future: Any,
        interval: float | None,
        plot: Canvas | None,
        absent: str | None,
        reading: TableOptions,
    ) -> list[tuple[str, Any]]:
        require_plottable(plot)
        columns, panels = self._columns_and_panels(history, future, interval, absent, reading)
        if plot is not None:
            draw_panels(plot, panels, is_wide=True)
        return columns

    def report(self, path: PathLike = "report.html", table: Any = None, future: Any = None) -> None:
        """Write one HTML file with the forecast, and how far to trust it, in plain words.

        It loads nothing from outside. The extra `report` has what it needs.

        Parameters
        ----------
        path : path
            Its name ends in .html.
        table : DataFrame or path, optional
            The history to forecast from. The default is that of the fit, which a saved forecaster does not keep.
        future : DataFrame or path, optional
            As for `forecast`.

        Raises
        ------
        DataError
            If a table that is given does not suit the forecaster, or the file cannot be written.
        """
        report_on(self, path, table, future, TableOptions())

    def _repr_html_(self) -> str:
        return html_report.summary_html(self._layout, self.scores)

    def _columns_and_panels(
        self, history: Any, future: Any, interval: float | None, absent: str | None, reading: TableOptions
    ) -> html_report.Outlook:
        layout, model = self._layout, self._model
        if interval is not None:
            interval = real_number("An interval's level", interval, above=0, below=1)
        if absent is not None:
            layout = replace(layout, absent=one_of("absent", absent, MEANINGS), is_plain=False)
        rows, ahead = read_for_forecast(layout, history, future, self.horizon, reading)
        results = forecast_ahead(model, self._bands, rows, max(self.horizon, ahead.steps.max(initial=0)), interval)
        for note in (*rows.notes, *report.history_notes(model, rows.history, rows.last_cells, rows.names)):
            warn(note)
        names = (self.target, f"{self.target}_low", f"{self.target}_high")
        columns = [
            *layout.identify(rows, rows.last_cells[ahead.series] + ahead.steps, ahead.instants),
            *((name, values[ahead.series, ahead.steps - 1]) for name, values in zip(names, results, strict=False)),
        ]
        return html_report.Outlook(columns, plotting.panels_of(layout, rows, results, self._tested))


def report_on(
    forecaster: Forecaster, path: PathLike, table: Any, future: Any, reading: TableOptions, absent: str | None = None
) -> None:
    """`Forecaster.report`, for a caller who says how to read the files."""
    require_reportable(path)
    history = forecaster._table if table is None else table
    outlook: html_report.Outlook | str = "Give the report a history, and it will have the forecast too."
    try:
        if history is not None:
            outlook = forecaster._columns_and_panels(history, future, html_report.LEVEL, absent, reading)
    except DataError as error:
        if table is not None or future is not None:
            raise
        outlook = f"There is no forecast here. {error}"
    html_report.write_report(path, forecaster._layout, forecaster.scores, forecaster._tables, outlook)


def read_once(forecaster: Forecaster, table: Any, role: str, reading: TableOptions) -> Table | None:
    """A history or a future that several forecasts can share. Standard input cannot be read again."""
    return None if table is None else read_as_learned(forecaster._layout, table, role, reading)


def description_of(forecaster: Forecaster) -> str:
    """What `encogpy info` says of its columns and its model."""
    layout = forecaster._layout
    lines = (
        f"target: {shown(layout.target)}",
        f"step: {layout.clock}",
        f"inputs: {listed(layout.encoding.inputs, 100)}",
        f"known: {listed(layout.known, 100)}",
        *([f"holidays: {shown(layout.holidays.place)}"] if layout.holidays else []),
        report.model_text(forecaster._model),
    )
    return "\n".join(lines)


def forecast_columns(
    forecaster: Forecaster,
    history: Any,
    future: Any,
    *,
    interval: float | None,
    plot: Canvas | None,
    absent: str | None,
    reading: TableOptions,
) -> list[tuple[str, Any]]:
    """`Forecaster.forecast` for the command line, which says how to read the files and needs no DataFrame."""
    return forecaster._columns(history, future, interval, plot, absent, reading)


@takes(ForecastArguments)
def fit_forecaster(arguments: ForecastArguments) -> Forecaster:
    """Make a forecaster of the next steps of a time series, or of many, and score it by a backtest.

    The time, its step, the season and the lags are found from the data, unless they are given.

    Returns
    -------
    Forecaster
        It forecasts from any later history too, with no new fit.

    Raises
    ------
    DataError
        If a column is not found, the times are not in even steps, the history is too short, or it matters what a
        period with no row means and nothing tells.
    OptionError
        If an option is out of range.

    Examples
    --------
    >>> history = {"t": np.arange(40), "sales": np.tile([10.0, 20.0, 30.0, 20.0], 10)}
    >>> forecaster = eg.fit_forecaster(history, "sales", horizon=4, device="numpy", verbose=False)
    >>> forecaster.forecast(history)["sales"].round().tolist()
    [10.0, 20.0, 30.0, 20.0]
    """
    horizon = arguments.horizon
    lags = arguments.lags
    table = read_series_table(arguments.table, "the table", arguments.time, arguments.series, TableOptions())
    table, series = in_long_form(table, arguments.target, arguments.series, arguments.ignore)
    layout, decisions = layout_of(table, arguments, series)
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
    forecaster = Forecaster(layout, model, bands, scores, plotting.some_of(tested, rows), tables, table)
    if arguments.verbose:
        print(report.model_text(model), report.scores_text(scores), sep="\n", file=sys.stderr, flush=True)
    return forecaster
