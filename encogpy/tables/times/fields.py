"""Columns that hold one field of a time, such as the month or the hour, and how finer fields add to a start."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Floats
from encogpy.tables import cells
from encogpy.tables.dates import SECONDS_A_DAY
from encogpy.tables.month_names import MONTHS, WEEKDAYS, month_named, weekday_named
from encogpy.tables.table import Table
from encogpy.tables.times.moments import DAY, EPOCH, Moments, Times, durations_of
from encogpy.tables.times.parts import SPAN_OF_HOURS, TIME_OF_DAY, WEEKDAY, counter_in, part_in_cells
from encogpy.tables.times.periods import MONTH, Periods

_ADVICE = "A time is a date or a number."
_NAMES = {MONTH: (month_named, MONTHS), WEEKDAY: (weekday_named, WEEKDAYS)}


class Field(NamedTuple):
    """A column as numbers, and how it would write others. A time of day is in hours."""

    values: Floats
    write: Callable[[Floats], Any]


class Finer(NamedTuple):
    """A field that counts so many `seconds` each, and adds nothing at `zero`. Its numbers begin with `lowest`."""

    field: Field
    seconds: float
    zero: float
    lowest: float


def require_times(
    table: Table, index: int, is_unread: Flags, problem: str = "is no time, and every row needs one."
) -> None:
    """Refuse a column with rows that have no time."""
    if is_unread.any():
        raise table.fault(index, int(np.argmax(is_unread)), problem)


def whole_if_all_are(values: Floats) -> Any:
    """Numbers as integers, unless one has a fraction."""
    return values.astype(np.int64) if np.all((values % 1 == 0) & (np.abs(values) < 2**63)) else values


def read_field(table: Table, index: int) -> Field:
    """Read a column of numbers, times of day, names of months or weekdays, or texts such as "Week 12".

    Raises
    ------
    DataError
        If a row has none.
    """
    part = part_in_cells(table, index)
    codes, texts = table.labels(index) if table.kind(index) in "Oc" else (np.empty(0, np.intp), [])
    counters = [counter_in(text) for text in texts]
    if part in _NAMES:
        read_name, english = _NAMES[part]
        numbers = [read_name(text) for text in texts]
        names = dict(enumerate(english.title().split(), start=1)) | dict(zip(numbers, texts, strict=True))
        field = Field(np.array(numbers, np.float64)[codes], _writer(lambda value: names[round(value)]))
    elif found := [counter for counter in counters if counter]:
        word, width = found[0]["word"], min(len(counter["number"]) for counter in found)
        values = np.array([counter and counter["number"] for counter in counters], np.float64)[codes]
        field = Field(values, _writer(lambda value: f"{word}{round(value):0{width}}"))
    elif part == TIME_OF_DAY:
        starts = [span["start"] if (span := SPAN_OF_HOURS.fullmatch(text)) else text for text in texts]
        values = np.array([(cells.number_in(start, ".") or [np.nan])[0] for start in starts])
        written = dict(zip(np.round(values, 9).tolist(), texts, strict=True))
        has_seconds = any(start.count(":") > 1 for start in starts)
        write = _writer(lambda hours: written.get(round(hours, 9)) or _clock_text(hours, has_seconds=has_seconds))
        field = Field(values[codes], write)
    else:
        field = Field(table.numbers(index, _ADVICE), whole_if_all_are)
    require_times(table, index, np.isnan(field.values))
    return field


def _writer(write_one: Callable[[float], str]) -> Callable[[Floats], Any]:
    """What writes a column of text, with one call for each distinct value."""

    def write(values: Floats) -> Any:
        distinct, codes = np.unique(values, return_inverse=True)
        return np.array([*map(write_one, distinct.tolist())], object)[codes]

    return write


def _clock_text(hours: float, *, has_seconds: bool) -> str:
    """Hours as in 08:30, or 08:30:00.25."""
    minutes, seconds = divmod(round(3600 * hours, 6), 60)
    text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}"
    return text + f":{seconds:09.6f}".rstrip("0").removesuffix(".") if has_seconds else text


def as_hours_and_minutes(field: Field) -> Field:
    """A field of numbers such as 930 and 1415, in hours."""
    hours, minutes = np.divmod(field.values, 100)
    return Field(hours + minutes / 60, lambda later: field.write(np.rint(later // 1 * 100 + later % 1 * 60)))


def add_fields(start: Times, periods: Periods, finer: Sequence[Finer]) -> Times:
    """Add the day, the hour and the like to each row's start: one of the `periods`, a date, or a count of days."""
    moments = EPOCH + durations_of(start.moments * SECONDS_A_DAY) if start.are_numbers else start.moments
    for field, seconds, zero, _ in finer:
        moments = moments + durations_of(np.round((field.values - zero) * seconds, 6))
    # The hour 24 is written with the day that it ends.
    shift = np.timedelta64(round(sum((each.lowest - each.zero) * each.seconds for each in finer)), "s")

    def write(later: Moments) -> list[Any]:
        later = later - shift
        has_days = finer[0].seconds == SECONDS_A_DAY
        starts = periods.starts(*periods.numbered(later)) if has_days else later.astype("M8[D]").astype("M8[us]")
        columns = start.write((starts - EPOCH) / DAY if start.are_numbers else starts)
        left = (later - starts) / np.timedelta64(1, "s")
        for each in finer:
            counts = left / each.seconds if each is finer[-1] else left // each.seconds
            columns.append(each.field.write(counts + each.lowest))
            left = left - counts * each.seconds
        return columns

    return Times(moments, write, is_dated=start.is_dated)
