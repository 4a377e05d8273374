"""Reading the time of each row from one column or several, and what a model keeps of how they were written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables.dates import SECONDS_A_DAY, full_years, read_texts
from encogpy.tables.month_names import month_named
from encogpy.tables.table import Table, listed, shown
from encogpy.tables.times import digits, parts
from encogpy.tables.times.cycles import read_cycle
from encogpy.tables.times.fields import (
    Finer,
    add_fields,
    as_hours_and_minutes,
    read_field,
    require_times,
    whole_if_all_are,
)
from encogpy.tables.times.moments import EPOCH, Times, durations_of, in_usual_unit, name_of, zone_of_offsets
from encogpy.tables.times.parts import DATE, DAY, DURATION, HOUR, NUMBER, PERIOD, SECONDS_IN, TIME_OF_DAY, WEEKDAY
from encogpy.tables.times.periods import (
    DAY_OF_YEAR,
    MONTH,
    PER_YEAR,
    QUARTER,
    WEEK,
    YEAR,
    Codes,
    Periods,
    are_years,
    find_periods,
    part_numbered,
    read_codes,
)

# From years and the numbers of their periods to the cells of the time's columns.
_PeriodWriter: TypeAlias = Callable[[Integers, Integers], list[Any]]
_MONTH_AND_NUMBER = re.compile(r"([^\W\d]+)\.?[-/ ]?(\d\d)|(\d\d)-([^\W\d]+)")
# What a column with no telling name is taken for, by the one that is given before it. After any other it is the hour.
_NEXT_PARTS = {YEAR: PERIOD, PERIOD: DAY, MONTH: DAY, WEEK: DAY, HOUR: parts.MINUTE}


@dataclass(frozen=True)
class Notation:
    """How a table wrote its times. It settles what a few new rows could not show.

    Attributes
    ----------
    columns, parts
        The names of the time's columns, the coarsest first, and which of `parts.PARTS` each holds.
    digits
        Which of `digits.FORMS` its numbers have.
    order
        Whether the day or the month comes first.
    week_rule, first
        As in `Periods`.
    per_day
        How many numbered periods a day has, if a column counts those.
    wraps
        Whether its numbers start again, as weeks with no year do.
    zone
        The name of the zone whose clock the seasons follow, or the empty text.
    reads_offsets
        Whether an offset in text, such as +01:00, counts.
    """

    columns: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    digits: str = ""
    order: str = ""
    week_rule: str = "ISO"
    first: int = 1
    per_day: int = 0
    wraps: bool = False
    zone: str = ""
    reads_offsets: bool = True


def read_times(
    table: Table, indices: Sequence[int], series: Integers, learned: Notation | None = None
) -> tuple[Times, Notation]:
    """Read the time of each row.

    Parameters
    ----------
    table, indices
        The table, and the places of the time's columns.
    series
        Each row's series, numbered from 0.
    learned
        The notation of earlier rows. These may be written otherwise, but are read as those were if they can be.

    Raises
    ------
    DataError
        If a row has no time, or the columns do not make one together.
    """
    reader = _Reader(table, series, learned or Notation())
    if len(indices) == 1:
        times = reader.read_column(indices[0], may_wrap=True)
    else:
        indices, held = (indices, learned.parts) if learned else _sort_parts(table, indices)
        times = reader.read_columns(indices, held)
    columns = tuple(table.names[index] for index in indices)
    return times, replace(reader.found, columns=columns, zone=name_of(times.zone))


def _sort_parts(table: Table, indices: Sequence[int]) -> tuple[list[int], tuple[str, ...]]:
    """Several columns from the coarsest to the finest, and their parts."""
    held = [parts.part_of(table, index) or DATE for index in indices]
    for place, index in enumerate(indices):
        if held[place] == NUMBER and are_years(read_field(table, index).values).all():
            held[place] = YEAR
    for place in range(len(held)):
        if held[place] == NUMBER and (place or held[-1] in (YEAR, DATE)):
            held[place] = _NEXT_PARTS.get(held[place - 1], HOUR)
    order = sorted(range(len(held)), key=lambda place: parts.PARTS.index(held[place]))
    return [indices[place] for place in order], tuple(held[place] for place in order)


class _Reader:
    """Reads one table's times as `learned` has them, and notes in `found` how they are written."""

    def __init__(self, table: Table, series: Integers, learned: Notation) -> None:
        self.table = table
        self.series = series
        self.learned = learned
        self.learned_part = learned.parts[0] if learned.parts else ""
        self.found = Notation(reads_offsets=learned.reads_offsets)

    def _note(self, part: str, **more: Any) -> None:
        self.found = replace(self.found, parts=(part,), **more)

    def _name(self, index: int) -> parts.Name:
        return parts.read_name(self.table.names[index])

    def read_column(self, index: int, *, may_wrap: bool = False) -> Times:
        """Read a column that holds a time by itself."""
        table, learned = self.table, self.learned
        in_cells = parts.part_in_cells(table, index)
        if table.kind(index) == "M" or parts.is_of_periods(table, index):
            return self._read_typed(index)
        if in_cells == DURATION and self.learned_part != NUMBER:
            return self._read_durations(index)
        if in_cells in (DATE, ""):
            return self._read_text(index)
        field = read_field(table, index)
        if in_cells == NUMBER and not learned.wraps and self.learned_part != NUMBER:
            form = learned.digits or digits.find_form(field.values, self._name(index))
            if form:
                return self._read_digits(index, field.values, form)
        if may_wrap and (learned.wraps or self.learned_part in ("", TIME_OF_DAY)):
            part = self.learned_part or parts.part_of(table, index)
            must_wrap = learned.wraps or in_cells in (MONTH, WEEKDAY)
            if times := read_cycle(table, index, field, part, self.series, must_wrap=must_wrap):
                self._note(part, wraps=times.cycle > 0)
                return times
        self._note(NUMBER)
        return Times(field.values, lambda moments: [field.write(moments)])

    def _read_typed(self, index: int) -> Times:
        import pandas

        self._note(DATE)
        column = pandas.Index(self.table.columns[index])
        require_times(self.table, index, column.isna())
        if isinstance(column, pandas.PeriodIndex):
            moments = in_usual_unit(np.asarray(column.to_timestamp()))
            return Times(moments, lambda later: [pandas.DatetimeIndex(later).to_period(column.freq)], is_dated=True)
        moments = in_usual_unit(np.asarray(column.tz_localize(None)))
        instants = in_usual_unit(np.asarray(column.tz_convert(None))) if column.tz else None
        return Times(moments, instants=instants, zone=column.tz, written_zone=column.tz, is_dated=True)

    def _read_durations(self, index: int) -> Times:
        self._note(DURATION)
        if self.table.kind(index) == "m":
            durations = in_usual_unit(np.asarray(self.table.columns[index]))
        else:
            durations = durations_of(3600 * self.table.numbers(index))
        require_times(self.table, index, np.isnat(durations))
        return Times(EPOCH + durations, lambda moments: [moments - EPOCH])

    def _read_text(self, index: int) -> Times:
        table = self.table
        labels = table.labels(index)
        require_times(table, index, labels.is_missing())
        if (codes := read_codes(labels.texts)) and (part := self._part_of_codes(index, codes)):
            example = shown(labels.texts[int(np.argmax(codes.is_code))])
            require_times(table, index, ~codes.is_code[labels.codes], f"is not a time as {example} is.")
            years, numbers = codes.years[labels.codes], codes.numbers[labels.codes]
            return self._read_periods(index, part, years, numbers, lambda *later: [codes.written(*later)])
        _require_years(table, index)
        advice = f"If the column is not the time, name another with {option('time')} or pass {option('ignore')}."
        days, seconds, offsets, order = read_texts(table, index, self.learned.order, advice, is_series=True)
        require_times(table, index, np.isnan(days))
        self._note(DATE, order=order)
        moments = days.astype("M8[D]") + durations_of(seconds)
        if np.isnan(offsets).any() or not self.learned.reads_offsets:
            return Times(moments, is_dated=True)
        instants = moments - offsets.astype("m8[s]")
        zone = zone_of_offsets(moments, instants)
        return Times(moments, instants=instants, zone=zone, written_zone=zone, is_dated=True)

    def _part_of_codes(self, index: int, codes: Codes) -> str:
        """The part that codes count. It is empty for months such as 2024-12, which are dates."""
        if codes.part or (self.learned_part == DATE and not codes.has_marker):
            return codes.part
        years, numbers = codes.years[codes.is_code], codes.numbers[codes.is_code]
        part = self._part_of_numbers(index, years, numbers, are_months=not codes.has_marker and codes.width == 2)
        return "" if part == MONTH and not codes.has_marker else part

    def _part_of_numbers(self, index: int, years: Integers, numbers: Integers, *, are_months: bool) -> str:
        """The part that a year's numbers count. With `are_months`, those that end before 12 are taken for months."""
        if self.learned_part in PER_YEAR:
            return self.learned_part
        named = self._name(index).part
        if named in (QUARTER, WEEK) and numbers.max() <= PER_YEAR[named]:
            return named
        part = part_numbered(years, numbers)
        return MONTH if are_months and PER_YEAR[part] < 12 else part

    def _read_periods(self, index: int, part: str, years: Integers, numbers: Integers, write: _PeriodWriter) -> Times:
        periods = Periods(part, self.learned.week_rule, self.learned.first)
        if part not in self.learned.parts:
            order = np.argsort(self.series, kind="stable")
            periods = find_periods(part, years[order], numbers[order])
        moments = periods.starts(years, numbers)
        advice = " If the turn of the year cuts a week in two, join those rows." if part == WEEK else ""
        require_times(self.table, index, np.isnat(moments), f"is no {part} of its year.{advice}")
        self._note(part, week_rule=periods.week_rule, first=periods.first)
        return Times(moments, lambda later: write(*periods.numbered(later)), is_dated=True)

    def _read_digits(self, index: int, values: Floats, form: str) -> Times:
        self._note(DATE, digits=form)
        if form in digits.COUNTS:
            moments = digits.moments_of_counts(values, form)
            return Times(moments, lambda later: [whole_if_all_are(digits.counts_of(later, form))], is_dated=True)
        if form in digits.DAY_FORMS:
            moments = digits.days_of_digits(values, form)
            require_times(self.table, index, np.isnat(moments), f"is not a date such as {form}.")
            return Times(moments, is_dated=True)
        spelling = digits.SPELLINGS[form]
        years, numbers, is_read = spelling.split(values)
        require_times(self.table, index, ~is_read, f"is not a year with its period, such as {form}.")
        part = self._part_of_numbers(index, years, numbers, are_months=spelling.most > 4)
        part = QUARTER if spelling.most == 4 and part == MONTH else part
        times = self._read_periods(index, part, years, numbers, lambda *later: [spelling.join(*later)])
        return Times(times.moments, is_dated=True) if part == MONTH else times

    def read_columns(self, indices: Sequence[int], held: Sequence[str]) -> Times:
        """Read a year and its period, or a column that is a time by itself, and then each finer field."""
        has_year = held[0] == YEAR and held[1] in (*PER_YEAR, PERIOD, DAY)
        start = (
            self._read_year_and_period(indices[0], indices[1], held[1]) if has_year else self.read_column(indices[0])
        )
        (part,), count = self.found.parts, 1 + has_year
        if len({*held}) < len(held) or not {*held[count:]} <= {*SECONDS_IN, PERIOD} - {WEEK}:
            raise DataError(
                f"The columns {listed([self.table.names[index] for index in indices])} do not make a time together. It "
                "may be a year with its quarter, month or week, or a date, and then the day, the hour and the minute."
            )
        finer = [*map(self._read_finer, indices[count:], held[count:])]
        self.found = replace(self.found, parts=(*held[: count - 1], part, *held[count:]))
        periods = Periods(part if part in PER_YEAR else MONTH, self.found.week_rule, self.found.first)
        return add_fields(start, periods, finer) if finer else start

    def _read_year_and_period(self, year_index: int, index: int, part: str) -> Times:
        field = read_field(self.table, index)
        require_times(self.table, index, field.values % 1 != 0)
        numbers = np.clip(field.values, -1, 999).astype(np.intp)
        years, write_years = _read_years(self.table, year_index)

        def write(years: Integers, numbers: Integers) -> list[Any]:
            return [write_years(years), field.write(1.0 * numbers)]

        part = {PERIOD: part_numbered(years, numbers), DAY: DAY_OF_YEAR}.get(part, part)
        return self._read_periods(index, part, years, numbers, write)

    def _read_finer(self, index: int, part: str) -> Finer:
        field = read_field(self.table, index)
        if part == PERIOD:
            # Such as a power market's half hours.
            per_day = self.learned.per_day or int(np.clip(field.values.max(), 1, SECONDS_A_DAY))
            self.found = replace(self.found, per_day=per_day)
            return Finer(field, SECONDS_A_DAY / per_day, zero=1, lowest=1)
        if part in (DAY, WEEKDAY):
            return Finer(field, SECONDS_A_DAY, zero=1, lowest=min(field.values.min(), 1))
        field = as_hours_and_minutes(field) if part == HOUR and field.values.max() > 24 else field
        ends_hours = part in (HOUR, TIME_OF_DAY) and field.values.max() == 24
        return Finer(field, SECONDS_IN[part], zero=0, lowest=field.values.min() if ends_hours else 0)


def _read_years(table: Table, index: int) -> tuple[Integers, Callable[[Integers], Any]]:
    """A column of years such as 2024, 24, FY24 or 2023/24, and how it would write others."""
    rows, texts = table.labels(index)
    if (codes := read_codes(texts)) and codes.part == YEAR:
        require_times(table, index, ~codes.is_code[rows])
        return codes.years[rows], lambda years: codes.written(years, years)
    field = read_field(table, index)
    are_short = bool(np.all((field.values >= 0) & (field.values < 100)))
    years = full_years(field.values.astype(np.intp)) if are_short else field.values
    require_times(table, index, ~are_years(years), "is not a year.")
    return years.astype(np.intp), lambda later: field.write(1.0 * (later % 100 if are_short else later))


def _require_years(table: Table, index: int) -> None:
    """Refuse texts such as "Jan 28" if their numbers are more likely to be days than years."""
    rows, texts = table.labels(index)
    if not (found := [*filter(None, map(_MONTH_AND_NUMBER.fullmatch, texts))]):
        return
    months = {month_named(match[1] or match[4]) for match in found}
    numbers = np.array([int(match[2] or match[3]) for match in found])
    if None not in months and np.all((numbers >= 1) & (numbers <= 31)) and (len(months) == 1 or np.ptp(numbers) >= 26):
        problem = "could be a month with its year or with its day. Write it as in 2024-12-31."
        require_times(table, index, rows == texts.index(found[0].string), problem)
