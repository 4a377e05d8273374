"""From what a user gives a forecaster to its `Rows`, and to the rows that the forecast will have."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.forecasting.inputs.future import add_future
from encogpy.forecasting.inputs.layout import Layout
from encogpy.forecasting.inputs.roles import in_long_form
from encogpy.forecasting.inputs.rows import Ahead, Rows
from encogpy.support.spelling import option, option_name
from encogpy.tables.frames import texts_of_times, with_times_as_columns
from encogpy.tables.read.options import TableOptions
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table, listed, shown
from encogpy.tabular.fitting import read_any


def with_their_parts(names: Sequence[str]) -> list[str]:
    """Names as they were given, and those that they list between commas. Only the table knows which are meant."""
    return [*names, *(part for name in names for part in name.split(","))]


def read_series_table(
    table: Any,
    role: str,
    time: Sequence[str],
    series: Sequence[str],
    options: TableOptions,
    schema: Schema | None = None,
) -> Table:
    """A file or a DataFrame as a table. An index that holds the time or the series becomes a column."""
    if not isinstance(table, str | os.PathLike):
        table = with_times_as_columns(table, with_their_parts([*time, *series]))
    return read_any(table, role, options, with_their_parts(series), schema)


def read_as_learned(layout: Layout, table: Any, role: str, options: TableOptions) -> Table:
    """A history or a future, with its cells read as those of the fit were."""
    return read_series_table(table, role, layout.time, layout.series, options, layout.schema)


def read_for_forecast(
    layout: Layout, history: Any, future: Any, horizon: int, options: TableOptions
) -> tuple[Rows, Ahead]:
    """Read a history and its future, and list the series and the steps to forecast.

    Raises
    ------
    DataError
        If the rows do not suit the layout, or a known column is lacking for one of the steps.
    OptionError
        If there is a future, and no known column.
    """
    if future is not None and not layout.takes_future:
        raise OptionError(
            f"{option_name('future')} has the values of known columns, and this forecaster has none. Name them with "
            f"{option('known')} when it is fitted."
        )
    table, _ = in_long_form(read_as_learned(layout, history, "the history", options), layout.target, layout.series)
    rows = layout.read(table, horizon)
    ahead = rows.ahead(horizon)
    if (reach := int(ahead.steps.max(initial=horizon))) > horizon:
        rows = layout.read(table, reach)
    if future is not None and layout.known:
        add_future(layout, rows, read_as_learned(layout, future, "the future", options), max(reach, horizon))
    elif future is not None:
        rows.notes.append("The future is not used, since the forecaster has learned no effect of a known column.")
    ahead = ahead.take(~rows.is_closed[rows.last_cells[ahead.series] + ahead.steps])
    ahead = _with_known_inputs(layout, rows, ahead, horizon)
    if len(stopped := np.intersect1d(np.flatnonzero(rows.lags > horizon), ahead.series)):
        rows.notes.append(
            f"There has been no value of {listed([rows.names[series] for series in stopped], 5)} for over {horizon} "
            f"steps. The forecast is from the table's end all the same. If those steps were 0, pass "
            f"{option('absent', 'zero')}."
        )
    return rows, ahead


def _with_known_inputs(layout: Layout, rows: Rows, ahead: Ahead, horizon: int) -> Ahead:
    """Require the known columns for every step. A series that has stopped and has none is left out, with a note."""
    cells = rows.last_cells[ahead.series] + ahead.steps
    if not layout.known or rows.has_known[cells].all():
        return ahead
    has_any = np.bincount(ahead.series, rows.has_known[cells], len(rows.lags)) > 0
    if (has_ended := (rows.lags > 0) & ~has_any).any():
        names = [rows.names[series] for series in np.flatnonzero(has_ended)]
        rows.notes.append(f"There is no forecast of {listed(names, 5)}, whose rows stop before the table's end.")
    is_kept = ~has_ended[ahead.series]
    if len(lacking := cells[is_kept & ~rows.has_known[cells]][:1]):
        whose = f" of {shown(rows.names[rows.history.series[lacking[0]]])}" if layout.series else ""
        times = layout.identify(rows, lacking)[len(layout.series) :]
        when = " ".join(str(texts_of_times(values)[0]) for _, values in times)
        raise DataError(
            f"The forecast{whose} needs {listed(layout.known)} for each of its {horizon} steps, and lacks it for "
            f"{when}. Give those rows as the future, with {option('future')}."
        )
    return ahead.take(is_kept)
