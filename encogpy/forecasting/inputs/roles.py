"""From the arguments of `fit_forecaster` to the `Layout` of its table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.forecasting.inputs.absence import ZERO
from encogpy.forecasting.inputs.axis import Axis
from encogpy.forecasting.inputs.holidays import Holidays
from encogpy.forecasting.inputs.keys import read_keys
from encogpy.forecasting.inputs.layout import Layout, require_rows
from encogpy.forecasting.options import ForecastArguments
from encogpy.support.spelling import option, option_name
from encogpy.tables.columns.column import CATEGORY, IGNORED, NUMBER, Decision
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import holds_dates, holds_numbers
from encogpy.tables.fitting import Roles, fit_encoding
from encogpy.tables.table import Table, listed, shown
from encogpy.tables.times.finding import count_distinct, find_time
from encogpy.tables.times.parts import DATE, part_in_cells, read_name
from encogpy.tables.times.periods import MONTH
from encogpy.tables.times.sheets import find_period_columns, melted
from encogpy.tabular.roles import given_kinds, indices_of


def in_long_form(
    table: Table, target: str, series: Sequence[str], ignore: Sequence[str] = ()
) -> tuple[Table, list[str]]:
    """Melt a sheet with a column for each period, whose values the `target` names. Any other table stays as it is.

    Returns
    -------
    table : Table
    series : list of str
        The columns that tell series apart. If none are given, they are those that tell a sheet's rows apart.
    """
    keys = indices_of(table, series)
    period_name, periods = ("", {}) if table.matches(target) else find_period_columns(table)
    if not periods:
        return table, [table.names[index] for index in keys]
    ignored = indices_of(table, ignore)
    others = [index for index in range(len(table.names)) if index not in (*periods, *keys, *ignored)]
    # A sheet of years by months, or of days by hours, has a part of its time in its rows.
    times = [index for index in others if period_name != "time" and _is_part_of_time(table, index)]
    if not series and (len(table) > 1 or not times):
        keys = _find_keys(table, [index for index in others if index not in times and index < min(periods)], times)
    sheet = melted(table, target, period_name, periods, [*keys, *times, *ignored])
    return sheet, [table.names[index] for index in keys]


def _find_keys(sheet: Table, candidates: Sequence[int], times: Sequence[int]) -> list[int]:
    """A sheet's columns of labels, and as many of its other candidates as it takes to tell its rows apart."""
    whole = [index for index in candidates if not sheet.labels(index).is_missing().any()]
    keys = [index for index in whole if not holds_numbers(sheet, index)]
    for index in whole:
        if count_distinct(sheet, [*keys, *times], np.zeros(len(sheet), np.intp)) < len(sheet):
            keys = sorted({*keys, index})
    return keys


def _is_part_of_time(table: Table, index: int) -> bool:
    """Whether a column's name or its cells say that it is a time or a part of one."""
    return read_name(table.names[index]).is_plain or part_in_cells(table, index) in (DATE, MONTH)


def _refuse_sheet(table: Table, target_index: int, *, has_time: bool) -> None:
    """The rows of a sheet with a column for each period are series, and must not be taken for steps."""
    period_name, periods = find_period_columns(table)
    if periods and (not has_time or (target_index in periods and period_name == "time")):
        names = [table.names[index] for index in periods]
        raise DataError(
            f"There is a column for each period in {table.source}: {listed(names, 3)}. To melt this wide sheet into "
            f"series, give its values a name that no column has, as in {option('target', 'value')}."
        )


def layout_of(table: Table, arguments: ForecastArguments, series: Sequence[str]) -> tuple[Layout, list[Decision]]:
    """Find how a table holds its series, and fit its columns.

    Returns
    -------
    layout : Layout
    decisions : list of Decision
        What was decided for each column but the target.

    Raises
    ------
    DataError
        If the target holds labels, or the time cannot be told.
    OptionError
        If a column is given two uses, or a known one holds dates.
    """
    require_rows(table)
    target = table.find(arguments.target)
    known, keys = indices_of(table, arguments.known), indices_of(table, series)
    given = given_kinds(table, arguments.ignore, categorical=(), numeric=(), weight=None, targets=[target])
    time = indices_of(table, arguments.time)
    taken = [target, *known, *given, *keys, *time]
    if len(set(taken)) < len(taken):
        raise OptionError("The options give a column two uses. The target, the time, the series and the known differ.")
    if not holds_numbers(table, target):
        raise DataError(f"A forecast is of numbers, and {shown(table.names[target])} holds labels.")
    numbers = read_keys(table, series).series
    if not time:
        time = [*find_time(table, [index for index in range(len(table.names)) if index not in taken], numbers)]
        _refuse_sheet(table, target, has_time=bool(time))
    values = table.numbers(target)
    axis = Axis.fit(table, time, numbers, ~np.isnan(values), may_close=arguments.absent != ZERO)
    times = axis.read(table, numbers, free=()).times

    given |= dict.fromkeys(time, (IGNORED, "the time")) | dict.fromkeys(keys, (IGNORED, "the series"))
    for index in known:
        if holds_dates(table, index):
            raise OptionError(f"A known column has numbers or labels, and {shown(table.names[index])} has dates.")
        given[index] = NUMBER if holds_numbers(table, index) else CATEGORY, ""
    # In one order, so that not even the rounding of a mean depends on the table's.
    ordered = table.take(np.lexsort([values, times.moments, numbers]))
    target_decision = NumberColumn.fit(RawColumn(ordered, target), is_target=True)
    if target_decision.column.kind == IGNORED:  # A constant series is forecast too.
        target_decision = replace(target_decision, column=NumberColumn(table.names[target]))
    fitted = fit_encoding(ordered, Roles([target], given=given, decided={target: target_decision}))
    # A series is expected to leave the range of its past.
    encoding = replace(fitted.encoding, ranges=())

    if arguments.holidays is not None and not times.is_dated:
        raise OptionError(f"{option_name('holidays')} needs dates, and the times of {table.source} are none.")
    layout = Layout(
        encoding,
        axis,
        series=tuple(table.names[index] for index in keys),
        known=tuple(name for index in known if (name := table.names[index]) in encoding.inputs),
        absent=arguments.absent,
        holidays=None if arguments.holidays is None else Holidays.fit(arguments.holidays, axis.clock, times.moments),
        takes_future=bool(known),
    )
    return layout, fitted.inputs
