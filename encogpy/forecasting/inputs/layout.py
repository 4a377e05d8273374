"""How a table holds its series, and how its rows become a `History`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from encogpy.errors import DataError
from encogpy.forecasting.history import History
from encogpy.forecasting.inputs import absence
from encogpy.forecasting.inputs.axis import Axis, TimedRows
from encogpy.forecasting.inputs.holidays import Holidays, are_holidays
from encogpy.forecasting.inputs.keys import Keys, read_keys
from encogpy.forecasting.inputs.rows import Rows
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.portable import Portable
from encogpy.support.spelling import option
from encogpy.tables.encoding import Encoding
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table, listed, shown
from encogpy.tables.times.clock import DAY_LENGTH, TOLERANCE, Clock
from encogpy.tables.times.moments import Moments

# With more steps for each time than this, the rows are events rather than a series.
_MOST_STEPS_PER_TIME = 10
MAX_VALUES = 1 << 28
# A series' times go on as most of so many of its newest rows would have them.
_NEWEST_ROWS = 5


@dataclass(frozen=True)
class Layout(Portable):
    """The roles of a table's columns.

    Attributes
    ----------
    encoding
        Has the target, and the known and the past columns.
    axis, series, known
        The time, the columns that tell series apart, and those whose future is known.
    absent
        What a period with no row means, or None if each table must tell.
    holidays
        Further known inputs, which follow those of the columns.
    takes_future
        Whether any column was called known, even if it was of no use.
    is_plain
        Whether each series goes on from its own last value and through every step, whatever the others do.
    """

    encoding: Encoding
    axis: Axis
    series: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    absent: str | None = None
    holidays: Holidays | None = None
    takes_future: bool = False
    is_plain: bool = False

    @property
    def target(self) -> str:
        """The name of the column that is forecast."""
        return self.encoding.targets[0]

    @property
    def time(self) -> tuple[str, ...]:
        """The names of the time's columns. With none, the rows are in order."""
        return self.axis.notation.columns

    @property
    def clock(self) -> Clock:
        """The steps of the time."""
        return self.axis.clock

    @property
    def schema(self) -> Schema:
        """The series' names are labels, even where they look like numbers."""
        schema = self.encoding.schema
        return replace(schema, labels={**schema.labels, **dict.fromkeys(self.series, ())})

    @cached_property
    def _sides(self) -> tuple[Encoding, Encoding]:
        """Those of the known columns and of the past ones."""
        known = tuple(column for column in self.encoding.input_columns if column.name in self.known)
        past = tuple(column for column in self.encoding.input_columns if column.name not in self.known)
        return replace(self.encoding, all_columns=known), replace(self.encoding, all_columns=past)

    @property
    def known_encoding(self) -> Encoding:
        """The encoding of the known columns alone."""
        return self._sides[0]

    @property
    def widths(self) -> list[int]:
        """How many known inputs there are, and how many past ones."""
        known, past = (side.widths[0] for side in self._sides)
        return [known + (self.holidays.width if self.holidays else 0), past]

    def list_free_columns(self, table: Table) -> list[int]:
        """The columns of new rows that have no other role, and so could be their time."""
        taken = {index for name in self.schema.names - {*self.time} for index in table.matches(name)}
        return [index for index in range(len(table.names)) if index not in taken]

    def read(self, table: Table, horizon: int) -> Rows:
        """Lay a table's series end to end. Rows after the last value give only their known inputs.

        Raises
        ------
        DataError
            If the times are not the forecaster's, or it matters what absent periods mean and nothing tells.
        """
        require_rows(table)
        table = self.encoding.apply_schema(table, with_targets=True)
        keys = read_keys(table, self.series)
        notes = [*keys.notes]
        timed = self.axis.read(table, keys.series, self.list_free_columns(table))
        if self.time and timed.column is None:
            for name in self.time:
                table.find(name)  # It names the column that is lacking.
        values = table.numbers(table.find(self.target))
        self.axis.require_step(timed, least_intervals=8 if self.absent == absence.ZERO else 3)
        kept = self.axis.without_closed_times(timed, ~np.isnan(values), notes)
        timed, values = timed.take(kept), values[kept]
        has_value = ~np.isnan(values)
        if not (counts := np.bincount(timed.series[has_value], minlength=len(keys.labels))).all():
            whose = f" for {shown(keys.names[int(counts.argmin())])}" if self.series else ""
            raise DataError(f"There is no value of {shown(self.target)}{whose} in {table.source}.")
        order = np.lexsort([values, timed.times.moments, timed.series])
        steps = self.axis.count_steps(timed, order)
        if not self.is_plain:
            self.axis.require_no_far_stray(timed, has_value, start_matters=self.absent == absence.ZERO)

        labels = [np.asarray(table.columns[table.find(name)])[keys.first_rows] for name in self.series]
        rows, cells = self._lay_out(timed, steps, order[has_value[order]], horizon, keys, labels)
        rows.notes.extend(notes)
        self._fill(rows, timed.table, values, cells, order)
        return rows

    def _lay_out(
        self, timed: TimedRows, steps: Integers, present: Integers, horizon: int, keys: Keys, labels: list[Any]
    ) -> tuple[Rows, Integers]:
        """The empty cells of the series, and each row's cell or -1. `present` has the rows with a value, in order."""
        series, moments = timed.series, timed.times.moments
        counts = np.bincount(series[present])
        ends = np.cumsum(counts)
        firsts, lasts = present[ends - counts], present[ends - 1]
        ticks = self.clock.ticks(moments)
        leads, lags = (
            np.floor(differences + TOLERANCE).astype(np.intp)
            for differences in (ticks[firsts] - ticks[firsts].min(), ticks[lasts].max() - ticks[lasts])
        )
        spans = steps[lasts] - steps[firsts] + 1
        has_holes = bool(np.any(np.bincount(series) < spans))
        are_cohorts = self.absent is None and absence.have_separate_ends(leads, lags, horizon, has_holes=has_holes)
        shares_calendar = not (self.is_plain or timed.column is None or timed.times.cycle or are_cohorts)
        # A series that begins with empty values did not exist before.
        leads *= shares_calendar and self.absent == absence.ZERO
        leads *= steps[firsts] == 0
        lags *= shares_calendar
        lengths = leads + spans + lags + horizon
        self._require_room(timed.table, lengths, ticks, spans)

        starts = np.cumsum(lengths) - lengths
        ages = steps - (steps[firsts] - leads)[series]
        cells = np.where((ages >= 0) & (ages < lengths[series]), starts[series] + ages, -1)
        total = int(lengths.sum())
        times = np.repeat(ticks[firsts] - leads - starts, lengths) + np.arange(total)
        history = History(lengths, times, np.full(total, np.nan), *(np.zeros((total, width)) for width in self.widths))
        clock = self.clock.anchored_as(moments)
        newest = present[np.maximum(ends[:, None] - np.arange(1, _NEWEST_ROWS + 1), (ends - counts)[:, None])]
        marked = _choose_typical(clock, newest, moments[newest], steps[newest])
        has_known, is_closed = np.zeros((2, total), np.bool_)
        rows = Rows(
            history,
            keys,
            labels,
            last_cells=starts + lengths - horizon - 1,
            lags=lags,
            clock=clock,
            times=timed.times.take(present),
            notation=timed.notation,
            marked_cells=cells[marked],
            marked_moments=moments[marked],
            has_known=has_known,
            is_closed=is_closed,
            notes=[],
        )
        return rows, cells

    def _require_room(self, table: Table, lengths: Integers, ticks: Floats, spans: Integers) -> None:
        """Refuse series that would be nearly all empty cells, or too many cells."""
        if self.absent != absence.ZERO and spans.max() > _MOST_STEPS_PER_TIME * len(np.unique(ticks)):
            raise DataError(
                f"Nine in ten steps of {self.clock} have no row in {table.source}. Resample it to a longer step, or "
                f"if their value is 0, pass {option('absent', absence.ZERO)}."
            )
        if (total := lengths.sum(dtype=np.float64)) * max(1, sum(self.widths)) > MAX_VALUES:
            raise DataError(
                f"The series have {total:,.0f} steps, and may have {MAX_VALUES:,} values. Leave rows or columns out."
            )

    def _fill(self, rows: Rows, table: Table, values: Floats, cells: Integers, order: Integers) -> None:
        """Write the table's rows into their cells, and settle what the cells with no row are."""
        history = rows.history
        is_past = np.arange(len(history.values)) <= rows.last_cells[history.series]
        order = order[cells[order] >= 0]
        seen, ahead = order[is_past[cells[order]]], order[~is_past[cells[order]]]
        # The hour that the clocks repeat has two rows.
        present = seen[~np.isnan(values[seen])]
        counts = np.bincount(cells[present], minlength=len(is_past))
        means = np.bincount(cells[present], values[present] / counts[cells[present]], len(is_past))
        history.values[counts > 0] = means[counts > 0]
        for side, inputs in zip(self._sides, (history.known, history.past), strict=True):
            if side.input_columns:
                inputs[cells[seen], : side.widths[0]], notes = side.encode_table(table.take(seen), np.float64)
                rows.notes.extend(notes)
        self.add_known(rows, table.take(ahead), cells[ahead])
        has_row = np.bincount(cells[seen], minlength=len(is_past)) > 0
        if self.absent == absence.ZERO:
            history.values[is_past & ~has_row] = 0
            absence.fill_inputs(history, has_row, is_past & ~has_row)
        is_holiday = self._add_holidays(rows)
        if self.absent == absence.ZERO or self.is_plain or history.is_present[is_past].all():
            return
        rows.is_closed[:] = self._find_closed_cells(rows, is_past, is_holiday)
        if self.absent is None:
            self._require_no_ledger(rows, table, is_past & ~rows.is_closed, has_row)

    def _add_holidays(self, rows: Rows) -> Flags:
        """Write the holidays' inputs, and return which cells have a holiday."""
        cells = np.arange(len(rows.has_known))
        if self.holidays is None:
            return np.zeros(len(cells), np.bool_)
        if not rows.times.is_dated:
            raise DataError(f"Holidays need dates, and {listed(self.time)} has none in these rows.")
        inputs = rows.history.known[:, -self.holidays.width :]
        inputs[:] = self.holidays.inputs(rows.clock, rows.moments_at(cells))
        return are_holidays(inputs)

    def _find_closed_cells(self, rows: Rows, is_past: Flags, is_holiday: Flags) -> Flags:
        """The cells at a step of the week, in a month or on a holiday that their own series never has."""
        clock, history = self.clock, rows.history
        if not clock.turn:
            return np.zeros(len(is_past), np.bool_)
        slots = clock.whole_ticks(rows.moments_at(np.arange(len(is_past)))) % clock.turn
        is_day_off = is_holiday & (clock.length <= DAY_LENGTH)
        # What a series lacks since it stopped says nothing of its opening times.
        is_running = np.arange(len(is_past)) <= (rows.last_cells - rows.lags)[history.series]
        per_day = clock.turn // 7 if clock.is_within_days else 1
        return absence.find_closed_cells(history, is_running, np.where(is_day_off, clock.turn + slots % per_day, slots))

    def _require_no_ledger(self, rows: Rows, table: Table, is_open: Flags, has_row: Flags) -> None:
        """Ask what absent periods mean, if they may be zeros that were left out."""
        if (series := absence.find_ledger(rows.history, is_open, has_row)) is None:
            return
        periods = is_open & (rows.history.series == series)
        raise DataError(
            f"{shown(rows.names[series]) if self.series else 'The series'} has no row for "
            f"{np.sum(periods & ~has_row):,} of its {periods.sum():,} steps of {self.clock} in {table.source}. "
            f"If {shown(self.target)} was 0 then, as in a ledger of sales, pass {option('absent', absence.ZERO)}. "
            f"If it is not known, pass {option('absent', absence.UNKNOWN)}."
        )

    def add_known(self, rows: Rows, table: Table, cells: Integers) -> None:
        """Write the known inputs of a table's rows into these cells. A row that lacks one is left out."""
        side = self.known_encoding
        if not (side.input_columns and len(table)):
            return
        is_whole = np.ones(len(table), np.bool_)
        for column in side.input_columns:
            is_whole &= ~column.missing_rows(table, table.find(column.name))
        if is_whole.any():
            inputs, notes = side.encode_table(table.take(np.flatnonzero(is_whole)), np.float64)
            rows.history.known[cells[is_whole], : side.widths[0]] = inputs
            rows.has_known[cells[is_whole]] = True
            rows.notes.extend(notes)

    def identify(self, rows: Rows, cells: Integers, instants: Moments | None = None) -> list[tuple[str, Any]]:
        """The named columns that tell a user which series and which time each of these cells is."""
        series = rows.history.series[cells]
        keys = [(name, labels[series]) for name, labels in zip(self.series, rows.labels, strict=True)]
        moments = rows.moments_at(cells)
        if not self.time:
            return [*keys, ("step_" if "step" in (self.target, *self.series) else "step", moments.astype(np.int64))]
        names = [name or "time" for name in rows.notation.columns]
        return [*keys, *zip(names, rows.times.columns_at(moments, instants), strict=True)]


def require_rows(table: Table) -> None:
    """Refuse an empty table."""
    if not len(table):
        raise DataError(f"There are no rows in {table.source}.")


def _choose_typical(clock: Clock, rows: Integers, moments: Moments, steps: Integers) -> Integers:
    """Of each series' newest rows, the one by which the next time is the median. A holiday may have moved the last."""
    nexts = clock.after(moments, steps[:, :1] + 1 - steps)
    medians = np.sort(nexts)[:, nexts.shape[1] // 2, None]
    return np.asarray(rows[np.arange(len(rows)), np.argmax(nexts == medians, axis=1)])
