"""A forecaster's time: how it was written and how it steps, and the checks of any rows against that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, timezone, tzinfo

import numpy as np

from encogpy.errors import DataError
from encogpy.forecasting.inputs.keys import number_rows
from encogpy.support.arrays import Flags, Integers
from encogpy.support.spelling import option
from encogpy.tables.table import Table, listed, rows_text
from encogpy.tables.times.clock import DAY_LENGTH, HOUR_LENGTH, JITTER, NUMBER, Clock, is_between_steps
from encogpy.tables.times.cycles import fault_of_turns
from encogpy.tables.times.finding import count_distinct, find_time
from encogpy.tables.times.moments import DAY, Moments, Times, zone_named
from encogpy.tables.times.notation import Notation, read_times
from encogpy.tables.times.steps import find_step, intervals_of, with_opening_times

# More than this proportion of the rows at closed times are no strays.
_MOST_STRAYS = 0.05
# A row that lies fewer steps from the others has only followed a pause.
_LEAST_GAP = 10
# Labels with more distinct values for each row than this do not name series.
_MOST_SERIES_PER_ROW = 0.25


@dataclass(frozen=True, eq=False)
class TimedRows:
    """A table with the time of each row. `column` is the place of the one that messages show."""

    table: Table
    series: Integers
    times: Times
    column: int | None
    notation: Notation

    def take(self, rows: Integers) -> "TimedRows":
        """These rows alone."""
        return replace(self, table=self.table.take(rows), series=self.series[rows], times=self.times.take(rows))

    def fault(self, row: int, problem: str) -> DataError:
        """An error that shows a row's time."""
        return self.table.fault(self.column or 0, row, problem)


@dataclass(frozen=True)
class Axis:
    """With no columns in its `notation`, the rows are steps in their order."""

    notation: Notation
    clock: Clock

    @classmethod
    def fit(
        cls, table: Table, indices: Sequence[int], series: Integers, has_value: Flags, *, may_close: bool
    ) -> "Axis":
        """Find the notation and the steps of these columns. Unless it `may_close`, no time counts as closed."""
        if not indices:
            return cls(Notation(), Clock())
        times, notation = read_times(table, indices, series)
        if notation.wraps:
            _require_one_series(table, indices[0], series)
        clock = find_step(times.moments, series)
        if may_close:
            clock = with_opening_times(clock, _on_even_clock(times, series, clock).moments[has_value])
        return cls(notation, clock)

    def read(self, table: Table, series: Integers, free: Sequence[int], zone: tzinfo | None = None) -> TimedRows:
        """Read the times of new rows, on the clock of the `zone` or else of the forecaster's.

        If the table lacks the time's columns, the time is looked for among the `free` ones. Failing that, the rows are
        numbered in their order.

        Raises
        ------
        DataError
            If a row has no time, or dates stand in the place of numbers or the other way round.
        """
        columns = self.notation.columns
        if is_named := bool(columns) and all(map(table.matches, columns)):
            indices = tuple(map(table.find, columns))
        elif not (indices := find_time(table, free, series)):
            return TimedRows(table, series, Times(number_rows(series).astype(np.float64)), None, Notation())
        learned = self.notation if is_named or len(indices) == len(columns) == 1 else None
        times, notation = read_times(table, indices, series, learned)
        if not columns:
            order = np.lexsort([times.moments, series])
            return TimedRows(table, series, Times(number_rows(series, order).astype(np.float64)), None, Notation())
        rows = TimedRows(table, series, times, indices[-1], notation)
        if times.are_numbers != (self.clock.unit == NUMBER):
            found, wanted = ("a number", "dates") if times.are_numbers else ("a date", "numbers")
            raise rows.fault(0, f"is {found}, and the forecaster has learned its time as {wanted}.")
        return replace(rows, times=self._in_zone(times, zone) if zone else self._in_usual_zone(times, series))

    def _in_zone(self, times: Times, zone: tzinfo) -> Times:
        """Times on a zone's clock. Midnights name days, and those are the same everywhere."""
        are_days = not self.clock.is_within_days and np.all(times.moments == times.moments.astype("M8[D]"))
        return times if are_days else times.in_zone(zone)

    def _in_usual_zone(self, times: Times, series: Integers) -> Times:
        """A history on the clock that the seasons were learned on."""
        zone = zone_named(self.notation.zone)
        # A fixed offset shows only a part of the year, so a history with another knows better, unless that is UTC.
        if zone and (zone.utcoffset(None) is None or _is_utc(zone) or _is_utc(times.zone)):
            times = self._in_zone(times, zone)
        return _on_even_clock(times, series, self.clock)

    def require_step(self, rows: TimedRows, least_intervals: int) -> None:
        """Refuse a history that has another step than the forecaster, if it has enough intervals to show one."""
        count = len(intervals_of(rows.times.moments, rows.series))
        if rows.column is None or count < least_intervals:
            return
        found = find_step(rows.times.moments, rows.series)
        ratio = found.length / self.clock.length
        if not 0.75 < ratio < 1.3 or (found.unit != self.clock.unit and count >= 12):
            raise DataError(
                f"The times in {rows.table.source} are in steps of {found}, and the forecaster has learned steps of "
                f"{self.clock}. Resample the rows, or fit a forecaster to them."
            )

    def without_closed_times(self, rows: TimedRows, has_value: Flags, notes: list[str]) -> Integers:
        """The rows that are not at a time which the series never have. A few strays are left out, with a note."""
        is_closed = np.isnan(self.clock.ticks(rows.times.moments))
        if len(strays := np.flatnonzero(is_closed & has_value)):
            problem = f"is at a time that the series do not have, in their steps of {self.clock}."
            if len(strays) > max(1, _MOST_STRAYS * has_value.sum()) or len(strays) == has_value.sum():
                raise rows.fault(strays[0], f"{problem} Leave such rows out, or fit a forecaster to them.")
            notes.append(f"{rows.fault(strays[0], problem)} Left out: {rows_text(len(strays))}.")
        return np.flatnonzero(~is_closed)

    def count_steps(self, rows: TimedRows, order: Integers) -> Integers:
        """Each row's steps from the first of its series. `order` has the rows by series and time.

        Raises
        ------
        DataError
            If a time is repeated, or lies between two steps.
        """
        moments, is_same_series = rows.times.moments[order], np.diff(rows.series[order]) == 0
        intervals = np.diff(self.clock.ticks(moments))
        may_repeat = _are_repeated_by_clocks(rows.times.take(order), self.clock)
        is_wrong = is_same_series & is_between_steps(intervals) & ~may_repeat
        if is_wrong.any() and self.clock.unit != NUMBER and self.clock.step % DAY_LENGTH == 0:
            # A day's value may be noted at any hour.
            intervals = np.diff(self.clock.ticks(moments.astype("M8[D]")))
            is_wrong = is_same_series & is_between_steps(intervals)
        if is_wrong.any():
            raise self._fault_of_step(rows, *order[int(np.argmax(is_wrong)) :][:2].tolist())
        totals = np.append(0, np.cumsum(np.rint(intervals) * is_same_series)).astype(np.intp)
        steps = np.empty(len(order), np.intp)
        steps[order] = totals - totals[np.searchsorted(rows.series[order], rows.series[order])]
        return steps

    def _fault_of_step(self, rows: TimedRows, earlier: int, row: int) -> DataError:
        """The error for a row that does not follow the one before it by whole steps."""
        table, moments = rows.table, rows.times.moments
        if moments[row] != moments[earlier]:
            problem = f"is not a whole number of steps of {self.clock} after {table.place(earlier)}."
            return rows.fault(row, f"{problem} Mend it, or resample the rows.")
        advice = f"Keep one row for each time, or name the columns that tell series apart with {option('series')}"
        keys = _suggest_keys(table, np.unique(moments, return_inverse=True)[1] * (rows.series.max() + 1) + rows.series)
        example = f": {listed(keys)} would" if keys else ""
        return rows.fault(row, f"is the same time as at {table.place(earlier)}. {advice}{example}.")

    def require_no_far_stray(self, rows: TimedRows, has_value: Flags, *, start_matters: bool) -> None:
        """Refuse a lone row far from all others, whose year is probably mistyped. It would move the table's end."""
        ticks = self.clock.ticks(rows.times.moments)
        distinct = np.unique(np.rint(ticks - ticks.min()))
        if rows.column is None or rows.times.cycle or len(distinct) < 8:
            return
        gaps = np.diff(distinct)
        least_gap = max(_LEAST_GAP, 3 * np.sort(gaps)[-3])
        for side, sign in (("after", -1), ("before", 1)):
            row, _, third = np.argsort(sign * ticks, kind="stable")[:3].tolist()
            # Two rows may be mistyped alike.
            gap = gaps[::sign][:2].max()
            if gap < 2 or not has_value[row] or abs(ticks[row] - ticks[third]) < gap - 1:
                continue
            span = distinct[-1] - gap
            is_far = gap > span or ((side == "after" or start_matters) and self._is_long(gap, span))
            if (is_far and gap >= least_gap) or self._fills_a_hole(rows, row):
                problem = f"lies {gap:,.0f} steps of {self.clock} {side} the other rows. Mend or remove it."
                raise rows.fault(row, f"{problem} If it is right, add rows with no value for the times between.")

    def _is_long(self, gap: float, span: float) -> bool:
        """Whether a gap is as long as a mistyped month makes it, or a good part of the other rows' span."""
        return bool(4 * gap > span or (self.clock.unit != NUMBER and gap * self.clock.length >= 20 * DAY_LENGTH))

    def _fills_a_hole(self, rows: TimedRows, row: int) -> bool:
        """Whether a row, moved by a year, has the one time that its series lacks."""
        if not rows.times.is_dated or self.clock.length > 100 * DAY_LENGTH:
            return False
        moment = rows.times.moments[row]
        others = np.sort(rows.times.moments[(rows.series == rows.series[row]) & (rows.times.moments != moment)])
        lacking = self.clock.after(others[:-1][np.diff(self.clock.ticks(others)) > 1.5], np.ones(1, np.intp))
        return len(lacking) == 1 and bool(364 <= abs(moment - lacking[0]) / DAY <= 366)


def _is_utc(zone: tzinfo | None) -> bool:
    """Whether a zone is UTC all year."""
    return zone is not None and zone.utcoffset(None) == UTC.utcoffset(None)


def _on_even_clock(times: Times, series: Integers, clock: Clock) -> Times:
    """Steps of several hours may be even in UTC and not on the local clock. Then they keep the newest row's offset."""
    if times.instants is None or not clock.is_within_days or clock.step <= HOUR_LENGTH:
        return times

    def unevenness(moments: Moments) -> tuple[int, bool]:
        """Where both are even, the one whose steps begin with its day is meant."""
        is_off = is_between_steps(intervals_of(moments, series) / clock.step, JITTER)
        return int(is_off.sum()), bool(clock.plain_ticks(moments.max(keepdims=True))[0] % 1)

    if DAY_LENGTH % clock.step == 0 and unevenness(times.moments) <= unevenness(times.instants):
        return times
    newest = np.argmax(times.instants)
    return times.in_zone(timezone((times.moments[newest] - times.instants[newest]).astype("m8[s]").item()))


def _are_repeated_by_clocks(times: Times, clock: Clock) -> Flags:
    """Which rows have the time of the one before because the clocks went back."""
    moments = times.moments
    is_same = moments[1:] == moments[:-1]
    if times.instants is not None:
        return np.asarray(is_same & (times.instants[1:] != times.instants[:-1]))
    if not times.is_dated or clock.step > HOUR_LENGTH or not clock.is_within_days:
        return np.zeros(len(is_same), np.bool_)
    # With no zone, that is early on a Sunday at the end of either hemisphere's summer.
    days, months = moments[1:].astype("M8[D]"), moments[1:].astype("M8[M]").astype(np.intp) % 12 + 1
    hours = (moments[1:] - days) / np.timedelta64(1, "h")
    is_then = np.is_busday(days, weekmask="Sun") & np.isin(months, (4, 10, 11)) & (hours >= 1) & (hours < 4)
    return np.asarray(is_same & is_then & ~np.append(False, is_same[:-1]))


def _require_one_series(table: Table, index: int, series: Integers) -> None:
    """A time that starts again wherever a label changes is that of several series, and not of several years."""
    numbers = table.labels(index).codes
    keys = [table.find(name) for name in _suggest_keys(table, numbers * (series.max() + 1) + series)]
    labels = [table.labels(key).codes for key in keys]
    if keys and np.any(np.diff(labels), axis=0).sum() < count_distinct(table, keys, series):
        names = listed([table.names[key] for key in keys])
        raise fault_of_turns(
            table, index, f"If {names} tells series apart, pass {option('series')}; or {option('ignore')}"
        )


def _suggest_keys(table: Table, groups: Integers) -> list[str]:
    """Columns that tell apart the rows of each of these groups, and have few values. There may be none."""
    one_group = np.zeros(len(table), np.intp)
    sizes = {index: count_distinct(table, [index], one_group) for index in range(min(len(table.names), 30))}
    candidates = [index for index, size in sizes.items() if 1 < size <= _MOST_SERIES_PER_ROW * len(table)]
    candidates.sort(key=lambda index: (table.kind(index) not in "Oc", table.kind(index) == "f", sizes[index]))
    chosen: list[int] = []
    told_apart = count_distinct(table, [], groups)
    for index in candidates:
        if len(chosen) < 3 and (count := count_distinct(table, [*chosen, index], groups)) > 1.2 * told_apart:
            chosen, told_apart = [*chosen, index], count
    return [table.names[index] for index in chosen] if told_apart == len(table) else []
