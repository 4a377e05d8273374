"""The one grammar of dates, for columns, splits by time and forecasts.

A date is days since 1970, on the clock that it was written in. The shape of a text says which format it may have, and
pandas parses it by that. Left to guess, pandas would take "3", "May" and "today" for dates, and read 03/04/2024 in
another order than 13/04/2024.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables import cells
from encogpy.tables.month_names import month_named
from encogpy.tables.table import Labels, Table

# How a date that does not start with its year is read. With the empty order, the dates themselves must show it.
DAY_FIRST, MONTH_FIRST = "day first", "month first"
ORDERS = ("", DAY_FIRST, MONTH_FIRST)
SECONDS_A_DAY = 86_400
# A series with two-digit years is taken to end at most so many years from now.
_MOST_YEARS_AHEAD = 10


class _Form(NamedTuple):
    """A way to write a day. `formats` are for its fields joined by dashes: one, or one for each order."""

    shape: str
    formats: tuple[str, ...]
    # Whether the shape alone says that it is a date. The others are read only in a column that is known to hold dates.
    is_telling: bool = True


_MONTH_NAME = r"[^\W\d_]{3,10}\.?"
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
    _Form(rf"\d\d?\.?[-/ ]?{_MONTH_NAME},?[-/ ]?\d{{4}}", ("%d-%m-%Y",), is_telling=False),
    _Form(rf"\d\d?[-/ ]?{_MONTH_NAME}[-/ ]?\d\d", ("%d-%m-%y",), is_telling=False),
    _Form(rf"{_MONTH_NAME}[-/ ]\d\d?,?[-/ ]\d{{4}}", ("%m-%d-%Y",), is_telling=False),
    _Form(
        rf"\d{{4}}[-/ ]{_MONTH_NAME}[-/ ]\d\d?|\d{{4}}[年년] ?\d\d?[月월] ?\d\d?[日일]", ("%Y-%m-%d",), is_telling=False
    ),
    _Form(rf"\d{{4}}[-/_, ]*{_MONTH_NAME}|\d{{4}}[年년] ?\d\d?[月월]|\d{{4}}[_ ]\d\d?", ("%Y-%m",), is_telling=False),
    _Form(rf"{_MONTH_NAME}[-/_, ]*\d{{4}}|\d\d?[-/.]\d{{4}}", ("%m-%Y",), is_telling=False),
    _Form(rf"{_MONTH_NAME}[-/ ]?['\u2019]?\d\d", ("%m-%y",), is_telling=False),
    _Form(rf"\d\d-{_MONTH_NAME}", ("%y-%m",), is_telling=False),
)
_SHAPES = re.compile("|".join(f"({form.shape})" for form in _FORMS))
_START_OF_TIME = re.compile(
    r",?[ t](?=\d\d?:)|(?<=\d)t(?=\d\d)|(?<=\d) (?=\d\d? ?[ap]m$)|(?<=-\d\d) (?=\d\d$)|(?<=\d{4}):(?=\d\d:)"
)
# What may stand around a date and says no more, and what replaces it. A span of days goes by the end that has a year.
_TRIMMINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?|week (?:of|ending|starting|commencing)|(?:1 )?w/[ec]) ", ""),
        (r"(?<=\d)(?:st|nd|rd|th)\b| del?(?= )| \(.*\)$", ""),
        (r"^(?:[a-z]{3,9} \d\d? ?|[a-z]{3,9} ?)[-\u2013] ?(?=[a-z]{3})", ""),
        (r"(?<=\d{4}-\d\d-\d\d)/\d{4}-.*|(?<=\d) (?:-|to|\u2013) (?=.*\d[-/. ,]+\d).*", ""),
        (r"^([a-z]{3} \d\d?) (\d\d:\d\d:\d\d(?: [a-z]{3,4})?) (\d{4})$", r"\1 \3 \2"),
        (r"(?<=\d) (\d\d?)\.(\d\d)\.(\d\d)", r" \1:\2:\3"),
    )
]
_UNTRIMMED = re.compile(r"\d{4}-\d\d-\d\d(?:[ t]\d\d:[\d:.+z-]+)?")
_TIME = re.compile(
    r"(?P<hour>[01]?\d|2[0-4])(?::?(?P<minute>[0-5]\d|60)(?::?(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)?)"
    r"(?: ?(?:[a-z]{1,3}t|\[[\w/]+\]))?"
)
_FIELD = re.compile(r"\d+|[^\W\d_]{3,}")
_SPAN_OF_YEARS = re.compile(r"\d\d(\d\d)[-/](\d\d)")


class Dates(NamedTuple):
    """A column's days since 1970, with NaN where a value is missing, and the one of `ORDERS` that it was read in."""

    days: Floats
    order: str


class DatesAndTimes(NamedTuple):
    """A column of text, to the nanosecond: whole days, seconds into them, and seconds ahead of UTC or NaN."""

    days: Floats
    seconds: Floats
    offsets: Floats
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
    days, seconds, offsets, order = read_texts(table, index, order, advice)
    return Dates(days + (seconds - np.nan_to_num(offsets) if in_utc else seconds) / SECONDS_A_DAY, order)


def read_texts(table: Table, index: int, order: str, advice: str, *, is_series: bool = False) -> DatesAndTimes:
    """Read a column of text as `read_dates` does.

    The times of a series tell more. They run in even steps, which may show their order, and they run on through the
    turn of a century.
    """
    labels = table.labels(index)
    day_texts, time_texts = zip(*map(_split_off_time, map(_trimmed, labels.texts)), strict=True)
    day_first, month_first = _parse_days(day_texts, is_series=is_series)
    needs = {
        DAY_FIRST: np.isnan(month_first) & ~np.isnan(day_first),
        MONTH_FIRST: np.isnan(day_first) & ~np.isnan(month_first),
    }
    shown_orders = [name for name, texts in needs.items() if texts.any()]
    if not order and len(shown_orders) == 1:
        order = shown_orders[0]
    elif not order and not shown_orders and is_series:
        order = _order_of_even_steps(day_first, month_first)

    seconds, offsets = _parse_times(time_texts)
    in_either_order = np.fmax(day_first, month_first)
    in_one_order_only = np.where(in_either_order == np.fmin(day_first, month_first), in_either_order, np.nan)
    days = {DAY_FIRST: day_first, MONTH_FIRST: month_first, "": in_one_order_only}[order]
    unread = np.isnan(days + seconds)
    unread[unread] = [not cells.is_missing_among_numbers(labels.texts[code]) for code in np.flatnonzero(unread)]
    if unread.any():
        blamed, problem = _blame(labels, unread, np.isnan(in_either_order + seconds), needs, order)
        row = int(np.argmax(blamed[labels.codes]))
        raise table.fault(index, row, f"{problem}. Write it as in 2024-12-31. {advice}".rstrip())
    return DatesAndTimes(days[labels.codes], seconds[labels.codes], offsets[labels.codes], order)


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
    if not candidates or all(map(is_span_of_years, candidates)):
        return np.zeros(len(texts), np.bool_)
    found[found] = ~np.isnan(_parse_days([_split_off_time(text)[0] for text in candidates])).all(axis=0)
    return found


def can_be_dates(texts: Sequence[str]) -> Flags:
    """Which texts `read_dates` can read in some order, whatever time follows. Unlike `are_dates`, it takes any form."""
    return np.asarray(~np.isnan(_parse_days([_split_off_time(_trimmed(text))[0] for text in texts])).all(axis=0))


def full_years(short_years: Integers) -> Integers:
    """The years of a series that has only their last two digits: in one run, which does not end far in the future.

    >>> full_years(np.array([60, 76])).tolist(), full_years(np.array([98, 3])).tolist()
    ([1960, 1976], [1998, 2003])
    """
    distinct = np.unique(short_years)
    last = distinct[np.argmax(np.diff(distinct, append=distinct[0] + 100))]
    latest = date.today().year + _MOST_YEARS_AHEAD
    return np.asarray(latest - (latest - last) % 100 - (last - short_years) % 100)


def _order_of_even_steps(day_first: Floats, month_first: Floats) -> str:
    """The order in which dates that read both ways are clearly more evenly spaced, or the empty one."""
    readings = [np.unique(days[~np.isnan(days)]) for days in (day_first, month_first)]
    if len(readings[0]) < 3 or np.array_equal(day_first, month_first, equal_nan=True):
        return ""
    unevenness = [np.diff(days).max() / np.diff(days).min() for days in readings]
    if max(unevenness) > 2 * min(unevenness):
        return (DAY_FIRST, MONTH_FIRST)[np.argmin(unevenness)]
    # Years are even either way, and begin on the first of a month.
    begin_months = [np.all(days.astype("M8[D]") == days.astype("M8[D]").astype("M8[M]")) for days in readings]
    are_years = all(np.diff(days).min() > 360 for days in readings)
    return (DAY_FIRST, MONTH_FIRST)[np.argmax(begin_months)] if are_years and sum(begin_months) == 1 else ""


def _days_of_typed(table: Table, index: int, *, in_utc: bool) -> Floats:
    """The days of a column whose type is a datetime."""
    column = table.columns[index]
    if getattr(column.dtype, "tz", None):
        times = getattr(column, "dt", column)
        column = times.tz_convert(None) if in_utc else times.tz_localize(None)
    days: Floats = (np.asarray(column, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return days


def _trimmed(text: str) -> str:
    """A text in lower case, without what only adorns its date."""
    text = text.lower()
    for pattern, replacement in () if _UNTRIMMED.fullmatch(text) else _TRIMMINGS:
        text = pattern.sub(replacement, text)
    return text


def _split_off_time(text: str) -> tuple[str, str]:
    """The day and the time of a text, in lower case. The time may be empty."""
    day, *time = _START_OF_TIME.split(text.lower(), maxsplit=1)
    return day, "".join(time)


def _form_of(day: str) -> _Form | None:
    """The first form whose shape this day has."""
    found = _SHAPES.fullmatch(day)
    return _FORMS[found.lastindex - 1] if found and found.lastindex else None


def is_span_of_years(text: str) -> bool:
    """Whether it reads as a year and the next one."""
    found = _SPAN_OF_YEARS.fullmatch(text)
    return found is not None and int(found[2]) == (int(found[1]) + 1) % 100


def _parse_days(texts: Sequence[str], *, is_series: bool = False) -> Floats:
    """Two rows of days: with the day first, and with the month first. NaN where a text is no date in that order."""
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    by_form: dict[_Form, dict[int, list[str]]] = defaultdict(dict)
    for text, place in places.items():
        if form := _form_of(text):
            fields = [str(month_named(field) or field) for field in _FIELD.findall(text)]
            lacks_weekday = form.formats[0].endswith("%u") and len(fields) == 2
            by_form[form][place] = [*fields, "1"] if lacks_weekday else fields
    days = np.full((2, len(places)), np.nan)
    for form, rows in by_form.items():
        formats = form.formats
        if is_series and "%y" in formats[0]:
            position = formats[0].split("-").index("%y")
            years = full_years(np.array([int(fields[position]) for fields in rows.values()]))
            for fields, year in zip(rows.values(), years.tolist(), strict=True):
                fields[position] = str(year)
            formats = tuple(pattern.replace("%y", "%Y") for pattern in formats)
        joined = ["-".join(fields) for fields in rows.values()]
        days[:, list(rows)] = [_parse_by_format(joined, pattern) for pattern in formats]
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


def _parse_times(texts: Sequence[str]) -> Floats:
    """Two rows: the seconds since midnight, which are 0 for the empty text, and the seconds ahead of UTC.

    pandas refuses 24:00 and leap seconds, and one call of it cannot keep the local clocks of several zones.
    """
    parsed = {text: _parse_time(text) if text else (0.0, np.nan) for text in set(texts)}
    return np.array([parsed[text] for text in texts]).T


def _parse_time(time: str) -> tuple[float, float]:
    """The seconds since midnight, or NaN for what is no time, and the seconds ahead of UTC, or NaN with no offset."""
    if not (found := _TIME.fullmatch(time)):
        return np.nan, np.nan
    hour, minute = int(found["hour"]), int(found["minute"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    ahead = 3600 * int(found["zone_hours"] or 0) + 60 * int(found["zone_minutes"] or 0) if found["zone"] else np.nan
    seconds = 3600 * hour + 60 * minute + float((found["second"] or "0").replace(",", "."))
    return seconds, -ahead if found["sign"] == "-" else ahead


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
