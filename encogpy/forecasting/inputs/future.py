"""The known inputs of the steps to forecast, from a table of their own."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from encogpy.forecasting.inputs.axis import TimedRows
from encogpy.forecasting.inputs.keys import read_keys
from encogpy.forecasting.inputs.layout import Layout, require_rows
from encogpy.forecasting.inputs.rows import Rows
from encogpy.support.arrays import Floats, Integers
from encogpy.tables.table import Table
from encogpy.tables.times.clock import Clock, is_between_steps


def add_future(layout: Layout, rows: Rows, future: Table, horizon: int) -> None:
    """Take the known inputs from the rows of `future`, by their time or with none in their order.

    A row serves all the series that have its labels, so one calendar may serve all stores.

    Raises
    ------
    DataError
        If its times do not suit the history's.
    """
    require_rows(future)
    future = layout.known_encoding.apply_schema(future)
    places = [place for place, name in enumerate(layout.series) if future.matches(name)]
    keys = read_keys(future, [layout.series[place] for place in places])
    timed = _read_times(layout, rows, future, keys.series)
    served = defaultdict(list)
    for series, labels in enumerate(rows.keys.labels):
        served[tuple(labels[place] for place in places)].append(series)

    if timed.column is None:
        ticks, lasts = timed.times.moments, np.full(len(rows.last_cells), -1.0)
    else:
        ticks, lasts = map(layout.clock.ticks, (timed.times.moments, rows.moments_at(rows.last_cells)))
    ends = np.cumsum(np.bincount(timed.series, minlength=len(keys.labels)))
    used, cells = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    for labels, group in zip(keys.labels, np.split(np.argsort(timed.series, kind="stable"), ends[:-1]), strict=True):
        for series in served[labels]:
            steps = _in_next_turn(layout.clock, timed, ticks[group] - lasts[series], horizon)
            is_used = (steps < horizon + 0.5) & ~is_between_steps(steps)
            used.append(group[is_used])
            cells.append(rows.last_cells[series] + np.rint(steps[is_used]).astype(np.intp))
    layout.add_known(rows, timed.table.take(np.concatenate(used)), np.concatenate(cells))


def _read_times(layout: Layout, rows: Rows, future: Table, series: Integers) -> TimedRows:
    """The future's rows on the history's clock, less those at times that the series never have."""
    axis = layout.axis
    if rows.notation.columns == layout.time:  # The history has shown how its dates are read.
        axis = replace(axis, notation=rows.notation)
    timed = axis.read(future, series, layout.list_free_columns(future), rows.times.zone)
    if timed.column is None:
        return timed
    has_zone = timed.times.instants is not None
    if axis.clock.is_within_days and has_zone != (rows.times.instants is not None):
        problem = f"has {'a' if has_zone else 'no'} time zone, unlike the history. Give both their zone, or neither."
        raise timed.fault(0, problem)
    timed = timed.take(np.flatnonzero(~np.isnan(axis.clock.ticks(timed.times.moments))))
    if len(timed.series):
        axis.count_steps(timed, np.lexsort([timed.times.moments, timed.series]))
    return timed


def _in_next_turn(clock: Clock, future: TimedRows, steps: Floats, horizon: int) -> Floats:
    """Times that start again, as weeks with no year do, are of the one turn in which they cover the horizon."""
    if not (future.times.cycle and len(steps)):
        return steps
    turn = future.times.cycle / clock.step * (len(clock.slots) / clock.turn if clock.slots else 1)
    steps = steps - turn * np.ceil((steps.min() - 1) / turn)
    if steps.max() >= horizon + turn:
        raise future.fault(0, "starts again, so it is not clear which rows come next. Give only those.")
    return np.asarray(steps)
