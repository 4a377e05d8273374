"""The one grammar of dates, for columns, splits by time and forecasts.

A date is days since 1970, on the clock that it was written in. The shape of a text says which format it may have, and
pandas parses it by that. Left to guess, pandas would take "3", "May" and "today" for dates, and read 03/04/2024 in
another order than 13/04/2024.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Floats
from encogpy.tables import cells
from encogpy.tables.table import Labels, Table

# How a date that does not start with its year is read. With the empty order, the dates themselves must show it.
DAY_FIRST, MONTH_FIRST = "day first", "month first"
ORDERS = ("", DAY_FIRST, MONTH_FIRST)
SECONDS_A_DAY = 86_400


class _Form(NamedTuple):
    """A way to write a day. `formats` are for its fields joined by dashes: one, or one for each order."""

    shape: str
    formats: tuple[str, ...]
    # Whether the shape alone says that it is a date. The others are read only in a column that is known to hold dates.
    is_telling: bool = True


_MONTH_NAME = r"[a-z]{3,9}\.?"
_FORMS = (
    _Form(r"\d{4}[-/.]\d\d?[-/.]\d\d?", ("%Y-%m-%d",)),
    _Form(r"\d\d?[-/.]\d\d?[-/.]\d{4}", ("%d-%m-%Y", "%m-%d-%Y")),
    _Form(r"\d\d?[-/.]\d\d?[-/.]\d\d", ("%d-%m-%y", "%m-%d-%y")),
    _Form(rf"\d\d?[- ]{_MONTH_NAME}[- ]\d{{4}}", ("%d-%m-%Y",)),
    _Form(rf"\d\d?[- ]{_MONTH_NAME}[- ]\d\d", ("%d-%m-%y",)),
    _Form(rf"{_MONTH_NAME} \d\d?,? \d{{4}}", ("%m-%d-%Y",)),
    _Form(r"(?:1[6-9]|2[01])\d\d[-/](?:0\d|1[0-2])", ("%Y-%m",)),
    _Form(r"\d{4}[-/.]\d\d?", ("%Y-%m",), is_telling=False),
    _Form(r"\d{8}", ("%Y%m%d",), is_telling=False),
    _Form(r"\d{4}-w\d\d(?:-\d)?", ("%G-%V-%u",), is_telling=False),
)
_SHAPES = re.compile("|".join(f"({form.shape})" for form in _FORMS))
_START_OF_TIME = re.compile(r",?[ t](?=\d\d?:)|(?<=\d)t(?=\d\d)")
_TIME = re.compile(
    r"(?P<hour>[01]?\d|2[0-4])(?::?(?P<minute>[0-5]\d|60)(?::?(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|(?P<sign>[-+])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)?"
)
_FIELD = re.compile(r"\d+|[a-z]{3,}")
_SPAN_OF_YEARS = re.compile(r"\d\d(\d\d)[-/](\d\d)")
# In English, whatever the locale, which the formats %b and %B would follow.
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in range(3, len(name) + 1)
}
# Whole numbers are taken for dates only within these years.
_EARLIEST_DIGITS, _LATEST_DIGITS = 1601_00_00, 2200_00_00


class Dates(NamedTuple):
    """A column's days since 1970, with NaN where a value is missing, and the one of `ORDERS` that it was read in."""

    days: Floats
    order: str


def read_dates(table: Table, index: int, order: str = "", advice: str = "", *, in_utc: bool = False) -> Dates:
    """Read a column of dates, with or without times.

    Parameters
    ----------
    table, index
        The table, and the column's place in it.
    order
        One of `ORDERS`. With the empty one, the column must show the order wherever that matters.
    advice
        A sentence to end an error with.
    in_utc
        Whether to take times with a zone to UTC. Otherwise the zone is left out.

    Returns
    -------
    Dates

    Raises
    ------
    DataError
        If a cell is neither missing nor a date, or reads two ways. The message names the cell.

    Examples
    --------
    >>> from encogpy.tables.table import as_table
    >>> read_dates(as_table({"day": ["02/01/1970 12:00", "31/01/1970", "1970/02", None]}), 0)
    Dates(days=array([ 1.5, 30. , 31. ,  nan]), order='day first')
    """
    if table.kind(index) == "M":
        return Dates(_days_of_typed(table, index, in_utc=in_utc), order)
    labels = table.labels(index)
    day_texts, time_texts = zip(*map(_split_off_time, labels.texts), strict=True)
    day_first, month_first = _parse_days(day_texts)
    needs = {
        DAY_FIRST: np.isnan(month_first) & ~np.isnan(day_first),
        MONTH_FIRST: np.isnan(day_first) & ~np.isnan(month_first),
    }
    if not order and len(shown_orders := [name for name, texts in needs.items() if texts.any()]) == 1:
        order = shown_orders[0]

    times = _parse_times(time_texts, in_utc=in_utc)
    in_either_order = np.fmax(day_first, month_first)
    in_one_order_only = np.where(in_either_order == np.fmin(day_first, month_first), in_either_order, np.nan)
    days = {DAY_FIRST: day_first, MONTH_FIRST: month_first, "": in_one_order_only}[order] + times
    unread = np.isnan(days)
    unread[unread] = [not cells.is_missing_among_numbers(labels.texts[code]) for code in np.flatnonzero(unread)]
    if unread.any():
        blamed, problem = _blame(labels, unread, np.isnan(in_either_order + times), needs, order)
        row = int(np.argmax(blamed[labels.codes]))
        raise table.fault(index, row, f"{problem}. Write it as in 2024-12-31. {advice}".rstrip())
    return Dates(days[labels.codes], order)


def looks_like_a_date(text: str) -> bool:
    """Whether a text has the shape of a date, whatever time follows. The calendar is not asked."""
    form = _form_of(_split_off_time(text)[0])
    return form is not None and form.is_telling


def are_dates(texts: Sequence[str]) -> Flags:
    """Which of a column's texts name a day or a month of the calendar, whatever time follows.

    Plain numbers do not, nor codes such as 20-45-77, nor seasons that all run as 2010/11 does.
    """
    found = np.array([looks_like_a_date(text) for text in texts], np.bool_)
    candidates = [texts[place] for place in np.flatnonzero(found).tolist()]
    if not candidates or all(map(_is_span_of_years, candidates)):
        return np.zeros(len(texts), np.bool_)
    found[found] = ~np.isnan(_parse_days([_split_off_time(text)[0] for text in candidates])).all(axis=0)
    return found


def days_of_digits(numbers: Floats) -> Floats | None:
    """Read whole numbers such as 20241231, or such as 202412, as days. None unless all of them can be dates."""
    distinct, codes = np.unique(numbers * 100 + 1 if np.all(numbers < 1e6) else numbers, return_inverse=True)
    if not np.all((distinct > _EARLIEST_DIGITS) & (distinct < _LATEST_DIGITS) & (distinct % 1 == 0)):
        return None
    days = _parse_by_format([f"{number:.0f}" for number in distinct], "%Y%m%d")
    return None if np.isnan(days).any() else days[codes]


def _days_of_typed(table: Table, index: int, *, in_utc: bool) -> Floats:
    """The days of a column whose type is a datetime."""
    column = table.columns[index]
    if getattr(column.dtype, "tz", None):
        times = getattr(column, "dt", column)
        column = times.tz_convert(None) if in_utc else times.tz_localize(None)
    days: Floats = (np.asarray(column, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return days


def _split_off_time(text: str) -> tuple[str, str]:
    """The day and the time of a text, in lower case. The time may be empty."""
    day, *time = _START_OF_TIME.split(text.lower(), maxsplit=1)
    return day, "".join(time)


def _form_of(day: str) -> _Form | None:
    """The first form whose shape this day has."""
    found = _SHAPES.fullmatch(day)
    return _FORMS[found.lastindex - 1] if found and found.lastindex else None


def _is_span_of_years(text: str) -> bool:
    """Whether it reads as a year and the next one."""
    found = _SPAN_OF_YEARS.fullmatch(text)
    return found is not None and int(found[2]) == (int(found[1]) + 1) % 100


def _parse_days(texts: Sequence[str]) -> Floats:
    """Two rows of days: with the day first, and with the month first. NaN where a text is no date in that order."""
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    by_form: dict[_Form, dict[int, str]] = defaultdict(dict)
    for text, place in places.items():
        if form := _form_of(text):
            fields = [_MONTH_NUMBERS.get(field, field) for field in _FIELD.findall(text)]
            lacks_weekday = form.formats[0].endswith("%u") and len(fields) == 2
            by_form[form][place] = "-".join([*fields, "1"] if lacks_weekday else fields)
    days = np.full((2, len(places)), np.nan)
    for form, joined in by_form.items():
        days[:, list(joined)] = [_parse_by_format(list(joined.values()), pattern) for pattern in form.formats]
    return days[:, [places[text] for text in texts]]


def _parse_by_format(texts: list[str], pattern: str) -> Floats:
    """The days of texts that have one format, and NaN for those that the calendar lacks."""
    import pandas

    parsed = pandas.to_datetime(texts, format=pattern, errors="coerce").to_numpy()
    days = parsed.astype("datetime64[D]")
    if parsed.dtype == "datetime64[ns]":
        # Before pandas 3, its dates end in 1677 and 2262, and 9999-12-31 is a common placeholder.
        for place in np.flatnonzero(np.isnat(days)):
            try:
                days[place] = datetime.strptime(texts[place], pattern).date()
            except ValueError:
                continue
    is_day = days >= np.datetime64("0001-01-01")
    return np.where(is_day, days.astype(np.int64), np.nan)


def _parse_times(texts: Sequence[str], *, in_utc: bool) -> Floats:
    """Times of day as parts of a day: 0 for the empty text, and NaN for what is no time.

    pandas refuses 24:00 and leap seconds, and one call of it cannot keep the local clocks of several zones.
    """
    parts = {text: _seconds_of(text, in_utc=in_utc) / SECONDS_A_DAY if text else 0.0 for text in set(texts)}
    return np.array([parts[text] for text in texts])


def _seconds_of(time: str, *, in_utc: bool) -> float:
    """The seconds since midnight, or NaN."""
    if not (found := _TIME.fullmatch(time)):
        return np.nan
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    if in_utc and found["sign"]:
        minutes_ahead = 60 * int(found["zone_hours"]) + int(found["zone_minutes"] or 0)
        minute -= minutes_ahead if found["sign"] == "+" else -minutes_ahead
    return 3600 * hour + 60 * minute + float((found["second"] or "0").replace(",", "."))


def _blame(labels: Labels, unread: Flags, no_dates: Flags, needs: dict[str, Flags], order: str) -> tuple[Flags, str]:
    """The texts that are to blame for the unread ones, and why. `needs` has those that only one order can read."""
    if order:
        return unread, f"is not a date with the {order}"
    if (unread & no_dates).any():
        return unread & no_dates, "is not a date"
    rarer, usual = sorted(needs, key=lambda name: labels.counts()[needs[name]].sum())
    if needs[rarer].any():
        return needs[rarer], f"has the {rarer}, and other cells have the {usual}"
    return unread, "could have the day or the month first"
