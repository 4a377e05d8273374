"""Finding the columns that hold a table's time. One that looks like it is used, or named in an error."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables.contents import holds_dates, sample_of
from encogpy.tables.month_names import month_named
from encogpy.tables.table import Table, listed
from encogpy.tables.times import digits, parts
from encogpy.tables.times.clock import JITTER
from encogpy.tables.times.moments import Moments
from encogpy.tables.times.notation import read_times
from encogpy.tables.times.parts import DATE, DAY, DURATION, HOUR, MINUTE, NUMBER, PERIOD, SECOND, TIME_OF_DAY, WEEKDAY
from encogpy.tables.times.periods import DAY_OF_YEAR, HALF, MONTH, QUARTER, WEEK, YEAR, are_years
from encogpy.tables.times.steps import find_step, intervals_of

Columns: TypeAlias = tuple[int, ...]
# What may follow a year, what may follow a day, and what may count time by itself.
_WITHIN_YEARS = (
    *((part,) for part in (HALF, QUARTER, MONTH, PERIOD, WEEK, DAY_OF_YEAR)),
    *((MONTH, DAY), (WEEK, WEEKDAY), (WEEK, DAY), (DAY,)),
)
_WITHIN_DAYS = ((TIME_OF_DAY,), (HOUR,), (HOUR, MINUTE), (HOUR, MINUTE, SECOND))
_ALONE = (DATE, NUMBER, YEAR, QUARTER, MONTH, PERIOD, WEEK, DAY, HOUR, TIME_OF_DAY, DURATION, WEEKDAY, "")
# Columns may be the time if they tell apart this proportion of the rows that the best ones do.
_NEARLY_ALL = 0.9
# A year, a date in numbers, or a time of day, anywhere in a text.
_TRACE_OF_TIME = re.compile(r"(?<!\d)(?:(?:19|20)\d\d|\d\d?([-/.])\d\d?\1\d\d|\d\d?:\d\d)(?!\d)")
_LETTERS = re.compile(r"[^\W\d_]+")


def find_time(table: Table, free: Sequence[int], series: Integers) -> Columns:
    """The columns of the time, among the `free` ones. There are none if the rows must go by their order.

    Raises
    ------
    DataError
        If several could be the time.
    """
    survey = _Survey(table, free, series)
    for list_ranks in (survey.list_dated, survey.list_named):
        ranks = [*list_ranks()]
        counts = {columns: count_distinct(table, columns, series) for rank in ranks for columns in rank}
        # A column that is the same throughout a series, such as the day of its launch, is not its time.
        if (most := max(counts.values(), default=0)) <= series.max() + 1 < len(table):
            continue
        for rank in ranks:
            if found := [columns for columns in rank if counts[columns] >= _NEARLY_ALL * most]:
                return survey.choose_one(found)
    return survey.choose_one([(index,) for index in free if survey.seems_to_be_time(index)])


def count_distinct(table: Table, columns: Sequence[int], groups: Integers) -> int:
    """How many different rows these columns have, where rows of different groups count as different."""
    import pandas

    frame = pandas.DataFrame({place: pandas.factorize(table.columns[index])[0] for place, index in enumerate(columns)})
    return len(frame.assign(group=groups).drop_duplicates())


class _Survey:
    """The free columns of a table, by what each of them holds. Those in `dated` give a date by themselves."""

    def __init__(self, table: Table, free: Sequence[int], series: Integers) -> None:
        self.table = table
        self.series = series
        self.names = {index: parts.read_name(table.names[index]) for index in free}
        self.in_cells = {index: parts.part_in_cells(table, index) for index in free}
        self.dated = [index for index in free if self.in_cells[index] == DATE or self._has_dates_in_digits(index)]
        self.by_part: dict[str, list[int]] = defaultdict(list)
        for index in sorted(free, key=lambda index: not self.names[index].is_plain):
            part = parts.part_of(table, index)
            is_year_code = part == YEAR and self.in_cells[index] == DATE
            if is_year_code or (index not in self.dated and self._is_meant_as(index, part)):
                self.by_part[part].append(index)

    def _sample_numbers(self, index: int) -> Floats:
        if self.in_cells[index] != NUMBER:
            return np.empty(0)
        values = sample_of(self.table, index).reading(0).values
        return values[np.isfinite(values)]

    def _is_meant_as(self, index: int, part: str) -> bool:
        """Numbers are a part of a time if their name says no more, or no more than another: due_year, due_month."""
        name, values = self.names[index], self._sample_numbers(index)
        if name.is_plain or not len(values):
            return True
        has_partner = any(other != index and each.part and each.rest == name.rest for other, each in self.names.items())
        fits = are_years(values) if part == YEAR else has_partner & (values % 1 == 0) & (values >= 0) & (values <= 366)
        return bool(name.part and fits.all())

    def _has_dates_in_digits(self, index: int) -> bool:
        """Numbers such as 202412 need a name that speaks of time, or else even steps."""
        name = self.names[index]
        has_form = digits.find_form(self._sample_numbers(index), name)
        return bool(has_form and (name.is_plain or name.says_date or self._is_even((index,))))

    def _read_moments(self, columns: Columns) -> Moments | None:
        try:
            return read_times(self.table, columns, self.series)[0].moments
        except DataError:
            return None

    def _is_even(self, columns: Columns) -> bool:
        """Whether columns read as times, most of which are one step apart."""
        if (moments := self._read_moments(columns)) is None:
            return False
        intervals = intervals_of(find_step(moments, self.series).plain_ticks(moments), self.series)
        return len(intervals) > 2 and bool(np.mean(np.abs(intervals - 1) < JITTER) > 0.7)

    def _join(self, wanted: Sequence[str]) -> Columns:
        """The likeliest column for each of these parts, or none if one is lacking."""
        return tuple(self.by_part[part][0] for part in wanted) if all(self.by_part[part] for part in wanted) else ()

    def list_dated(self) -> Iterator[list[Columns]]:
        """The columns that could give each row a date, alone or together, in ranks from the likeliest."""
        starts: list[Columns] = [(index,) for index in self.dated]
        yield [start for start in starts if holds_dates(self.table, start[0])]
        yield [*starts]
        for following in _WITHIN_YEARS:
            if columns := self._join((YEAR, *following)):
                yield [columns]
                starts += [columns] if following[-1] in (DAY, WEEKDAY, DAY_OF_YEAR) else []
        for following in ((DAY,), *_WITHIN_DAYS, (PERIOD,), (NUMBER,)):
            if finer := self._join(following):
                yield from ([(*start, *finer)] for start in starts if self._divide(start, finer))

    def _divide(self, start: Columns, finer: Columns) -> bool:
        """Whether several rows share a start, and the finer columns stay within it."""
        if {*start} & {*finer} or count_distinct(self.table, start, self.series) >= _NEARLY_ALL * len(self.table):
            return False
        starts, moments = self._read_moments(start), self._read_moments((*start, *finer))
        if starts is None or moments is None:
            return False
        shortest = np.append(np.diff(np.unique(starts)), np.timedelta64(31, "D")).min()
        return bool((moments - starts).max() <= 1.15 * shortest)

    def list_named(self) -> Iterator[list[Columns]]:
        """The same for counts of time: the columns whose name or whose cells say that they are one."""
        named = [index for part in _ALONE for index in self.by_part[part] if self.names[index].is_plain]
        yield [(index,) for index in named if self.names[index].part != WEEKDAY and self._may_count(index)]
        yield [(index,) for index in self.by_part[MONTH] if self.in_cells[index] == MONTH]
        yield from ([columns] for following in _WITHIN_DAYS if (columns := self._join((DAY, *following))))

    def _may_count(self, index: int) -> bool:
        """A few labels that repeat, as "day" and "night" do, are no time whatever their column is called."""
        return bool(self.in_cells[index]) or 2 * count_distinct(self.table, [index], self.series) > len(self.table)

    def seems_to_be_time(self, index: int) -> bool:
        """Whether a column that nothing else speaks for still looks like the time."""
        name, in_cells = self.names[index], self.in_cells[index]
        if in_cells == NUMBER and not (name.part or are_years(self._sample_numbers(index)).all()):
            return False
        if count_distinct(self.table, [index], self.series) < _NEARLY_ALL * len(self.table):
            return False
        if in_cells:
            return in_cells == DATE or self._is_even((index,))
        texts = parts.sample_texts(self.table, index)
        return name.says_date or sum(map(_has_trace_of_time, texts)) > _NEARLY_ALL * len(texts)

    def choose_one(self, found: Sequence[Columns]) -> Columns:
        """The only one of these, or the only one in even steps. Of a period's first and last day, it is the first."""
        if len(found) < 2:
            return found[0] if found else ()
        even = [columns for columns in found if self._is_even(columns)]
        names = [self.table.names[columns[0]] for columns in found]
        starts = [columns for columns in even if re.search("start|from|begin", self.table.names[columns[0]].lower())]
        if len(even) == 1 or (len(even), len(starts)) == (2, 1):
            return (starts or even)[0]
        raise DataError(f"The time could be any of {listed(names)}. Name its column or columns with {option('time')}.")


def _has_trace_of_time(text: str) -> bool:
    """Whether a short text has a date or a time in it, in any form."""
    has_month = any(map(month_named, _LETTERS.findall(text))) and any(map(str.isdigit, text))
    return len(text) <= 50 and (has_month or _TRACE_OF_TIME.search(text) is not None)
