"""How a table holds its series, and how its rows become a `History`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError, OptionError
from encogpy.forecasting.clock import Clock, clock_of, is_between_steps, zone_of
from encogpy.forecasting.history import History
from encogpy.support.arrays import Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables.columns.column import CATEGORY, IGNORED, NUMBER, Decision
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import holds_dates, holds_numbers
from encogpy.tables.encoding import Encoding
from encogpy.tables.fitting import Roles, fit_encoding
from encogpy.tables.frames import in_zone
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table, listed, shown
from encogpy.tabular.roles import given_kinds, indices_of

_TIME_NAME = re.compile(r"t|time|timestamp|step|period|date|year|quarter|month|week|day|hour", re.IGNORECASE)
# With more cells for each row than this, the rows are events rather than a series.
_MOST_CELLS_PER_ROW = 10
MAX_VALUES = 1 << 28


class Rows(NamedTuple):
    """A table's series: their `labels` and `names`, and the cell and the moment of each one's last value."""

    history: History
    labels: NDArray[Any]
    names: list[str]
    last_cells: Integers
    last_moments: Floats
    # For each cell, whether the table gave its known inputs.
    has_known: NDArray[np.bool_]
    notes: list[str]
    zone: Any


@dataclass(frozen=True)
class Layout:
    """With no `time`, the rows are in order. `encoding` has the target, and the `known` and the past columns."""

    encoding: Encoding
    time: str | None
    series: str | None
    known: tuple[str, ...]
    clock: Clock

    @property
    def target(self) -> str:
        """The name of the column that is forecast."""
        return self.encoding.targets[0]

    @property
    def schema(self) -> Schema:
        """The series' names are labels, even where they look like numbers."""
        schema = self.encoding.schema
        return replace(schema, labels={**schema.labels, self.series: ()}) if self.series else schema

    @cached_property
    def _sides(self) -> tuple[Encoding, Encoding]:
        """Those of the known columns and of the past ones."""
        known = tuple(column for column in self.encoding.input_columns if column.name in self.known)
        past = tuple(column for column in self.encoding.input_columns if column.name not in self.known)
        return replace(self.encoding, all_columns=known), replace(self.encoding, all_columns=past)

    @property
    def widths(self) -> list[int]:
        """How many inputs the known columns make, and how many the past ones."""
        return [side.widths[0] for side in self._sides]

    def _place_rows(self, table: Table) -> tuple[Integers, list[str], Floats]:
        """Each row's series, the series' names, and each row's moment."""
        series, names = _series_of(table, self.series)
        if self.time is not None:
            return series, names, self.clock.moments(table, table.find(self.time))
        return series, names, _number_rows(series).astype(np.float64)

    def _count_steps(self, table: Table, order: Integers, series: Integers, ticks: Floats) -> Integers:
        """For rows in this order, a count of steps that runs on through all the series."""
        intervals = np.where(np.diff(series[order]) == 0, np.diff(ticks[order]), 1)
        if self.time is not None and (wrong := is_between_steps(intervals)).any():
            earlier, row = order[int(np.argmax(wrong)) :][:2].tolist()
            problem = f"is not a whole number of steps of {self.clock} after {table.place(earlier)}. Resample the rows."
            if ticks[row] == ticks[earlier]:
                other_way = "" if self.series else f", or name the column of series with {option('series')}"
                problem = f"is the same time as at {table.place(earlier)}. Keep one row for each time{other_way}."
            raise table.fault(table.find(self.time), row, problem)
        if intervals.sum() > _MOST_CELLS_PER_ROW * len(order):
            raise DataError(
                f"Nine in ten steps of {self.clock} have no row in {table.source}. Resample it to a longer step."
            )
        return np.append(0, np.cumsum(np.rint(intervals))).astype(np.intp)

    def read(self, table: Table, horizon: int) -> Rows:
        """Rows after a series' last value give only their known inputs."""
        _require_rows(table)
        table = self.encoding.apply_schema(table, with_targets=True)
        series, names, moments = self._place_rows(table)
        values = table.numbers(table.find(self.target))
        ticks = self.clock.ticks(moments)
        order = np.lexsort([ticks, series])
        steps = np.empty(len(table), np.intp)
        steps[order] = self._count_steps(table, order, series, ticks)
        present = order[~np.isnan(values[order])]
        if not (counts := np.bincount(series[present], minlength=len(names))).all():
            whose = f" for {shown(names[int(counts.argmin())])}" if self.series else ""
            raise DataError(f"There is no value of {shown(self.target)}{whose} in {table.source}.")
        firsts, lasts = present[np.cumsum(counts) - counts], present[np.cumsum(counts) - 1]
        spans = steps[lasts] - steps[firsts] + 1
        lengths = spans + horizon
        ages = steps - steps[firsts][series]
        starts = np.cumsum(lengths) - lengths
        total = int(lengths.sum())
        if total * max(1, self.encoding.widths[0]) > MAX_VALUES:
            raise DataError(
                f"The series have {total:,} steps, and may have {MAX_VALUES:,} values. Leave rows or columns out."
            )

        cells, notes = starts[series] + ages, list[str]()
        seen = np.flatnonzero((ages >= 0) & (ages < spans[series]))
        ahead = np.flatnonzero((ages >= spans[series]) & (ages < lengths[series]))
        filled = np.full(total, np.nan)
        filled[cells[seen]] = values[seen]
        known, past = (np.zeros((total, width)) for width in self.widths)
        for side, inputs in zip(self._sides, (known, past), strict=True):
            if side.input_columns:
                inputs[cells[seen]], more = side.encode_table(table.take(seen), np.float64)
                notes += more
        times = np.repeat(ticks[firsts] - starts, lengths) + np.arange(total)
        labels = np.asarray(table.columns[table.find(self.series)])[lasts] if self.series else np.empty(0)
        history = History(lengths, times, filled, known, past)
        last_cells = starts + spans - 1
        zone = zone_of(table, table.find(self.time)) if self.time else None
        rows = Rows(history, labels, names, last_cells, moments[lasts], np.zeros(total, np.bool_), notes, zone)
        self._add_known(rows, table.take(ahead), cells[ahead])
        return rows

    def identify(self, rows: Rows, cells: Integers) -> list[tuple[str, Any]]:
        """The named columns that tell a user which series and which time each of these cells is."""
        series = rows.history.series[cells]
        times = self.clock.after(rows.last_moments[series], cells - rows.last_cells[series])
        if rows.zone:
            times = in_zone(times, rows.zone, self.clock.ignores_summer_time)
        keys = [(self.series, rows.labels[series])] if self.series else []
        return [*keys, (self.time or ("step_" if "step" in (self.target, self.series) else "step"), times)]

    def _add_known(self, rows: Rows, table: Table, cells: Integers) -> None:
        """Write the known inputs of a table's rows into these cells. A row that lacks one is left out."""
        side = self._sides[0]
        if not (side.input_columns and len(table)):
            return
        is_whole = np.ones(len(table), np.bool_)
        for column in side.input_columns:
            is_whole &= ~column.missing_rows(table, table.find(column.name))
        if is_whole.any():
            rows.history.known[cells[is_whole]], notes = side.encode_table(
                table.take(np.flatnonzero(is_whole)), np.float64
            )
            rows.has_known[cells[is_whole]] = True
            rows.notes.extend(notes)

    def add_future(self, rows: Rows, future: Table, horizon: int) -> None:
        """Its rows go by their time, or with no such column follow each series' last value in order."""
        future = self._sides[0].apply_schema(future)
        series, names = _series_of(future, self.series)
        by_name = {name: index for index, name in enumerate(rows.names)}
        matched = np.array([by_name.get(name, -1) for name in names], np.intp)[series]
        steps = 1.0 + _number_rows(series)
        if self.time is not None and future.matches(self.time):
            ticks = self.clock.ticks(self.clock.moments(future, future.find(self.time)))
            self._count_steps(future, np.lexsort([ticks, series]), series, ticks)
            steps = ticks - self.clock.ticks(rows.last_moments)[matched]
        used = np.flatnonzero((matched >= 0) & (steps > 0.5) & (steps < horizon + 0.5) & ~is_between_steps(steps))
        self._add_known(rows, future.take(used), rows.last_cells[matched[used]] + np.rint(steps[used]).astype(np.intp))


def _require_rows(table: Table) -> None:
    """Refuse an empty table."""
    if not len(table):
        raise DataError(f"There are no rows in {table.source}.")


def _series_of(table: Table, name: str | None) -> tuple[Integers, list[str]]:
    """Each row's series, numbered as they first appear, and their names."""
    if name is None:
        return np.zeros(len(table), np.intp), [""]
    index = table.find(name)
    codes, texts = labels = replace(table, gaps=()).labels(index)  # NA may well be a country.
    if (is_missing := labels.is_missing()).any():
        raise table.fault(index, int(np.argmax(is_missing)), "names no series, and every row needs one.")
    used, firsts = np.unique(codes, return_index=True)
    used = used[np.argsort(firsts)]
    numbers = np.zeros(len(texts), np.intp)
    numbers[used] = np.arange(len(used))
    return numbers[codes], [texts[code] for code in used]


def _number_rows(series: Integers) -> Integers:
    """Each row's number within its series."""
    order = np.argsort(series, kind="stable")
    counts = np.empty(len(series), np.intp)
    counts[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
    return counts


def _find_time(table: Table, taken: Sequence[int]) -> int | None:
    """The one column of dates, or else of numbers named as a time is, among those that are not `taken`."""
    free = [index for index in range(len(table.names)) if index not in taken]
    found = [index for index in free if holds_dates(table, index)]
    found = found or [index for index in free if _TIME_NAME.fullmatch(table.names[index].strip())]
    if len(found) > 1:
        names = listed([table.names[index] for index in found])
        raise DataError(
            f"The time could be any of {names}. Name it with {option('time')}, or join them into one column of dates."
        )
    return found[0] if found and (holds_dates(table, found[0]) or holds_numbers(table, found[0])) else None


def layout_of(
    table: Table, target: str, time: str | None, series: str | None, known: Sequence[str], ignore: Sequence[str]
) -> tuple[Layout, list[Decision]]:
    """Find how a table holds its series, and fit its columns. The parameters are those of `fit_forecaster`.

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
    _require_rows(table)
    target_index = table.find(target)
    known_indices = indices_of(table, known)
    given = given_kinds(table, ignore, categorical=(), numeric=(), weight=None, targets=[target_index])
    series_index = table.find(series) if series else None
    taken = [target_index, *known_indices, *given, *([] if series_index is None else [series_index])]
    time_index = _find_time(table, taken) if time is None else table.find(time)
    if len(set(taken)) < len(taken) or time_index in taken:
        raise OptionError("The options give a column two uses. The target, the time, the series and the known differ.")
    if not holds_numbers(table, target_index):
        raise DataError(f"A forecast is of numbers, and {shown(target)} holds labels.")
    given |= {
        index: (IGNORED, use)
        for index, use in ((time_index, "the time"), (series_index, "the series"))
        if index is not None
    }
    for index in known_indices:
        if holds_dates(table, index):
            raise OptionError(f"A known column has numbers or labels, and {shown(table.names[index])} has dates.")
        given[index] = NUMBER if holds_numbers(table, index) else CATEGORY, ""
    target_decision = NumberColumn.fit(RawColumn(table, target_index), is_target=True)
    if target_decision.column.kind == IGNORED:  # A constant series is forecast too.
        target_decision = replace(target_decision, column=NumberColumn(table.names[target_index]))
    fitted = fit_encoding(table, Roles([target_index], given=given, decided={target_index: target_decision}))
    # A series is expected to leave the range of its past.
    encoding = replace(fitted.encoding, ranges=())

    time, series = (None if index is None else table.names[index] for index in (time_index, series_index))
    clock = Clock() if time_index is None else clock_of(table, time_index, _series_of(table, series)[0])
    names = tuple(name for index in known_indices if (name := table.names[index]) in encoding.inputs)
    return Layout(encoding, time, series, names, clock), fitted.inputs
