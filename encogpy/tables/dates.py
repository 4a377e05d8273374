"""Dates and times as days since 1970, on the clock that they were written in: a time zone is left out."""

import math
import re
from collections.abc import Iterable
from datetime import date

import numpy as np

from encogpy.support.arrays import Flags, Floats
from encogpy.tables import cells
from encogpy.tables.table import Labels, Table

# How a date that does not start with its year is read. With the empty order, only where one way fits.
DAY_FIRST, MONTH_FIRST = "day first", "month first"
ORDERS = ("", DAY_FIRST, MONTH_FIRST)

_MONTHS = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_TIME = r"(?:,?[ t](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_TIME += r" ?(?:z|utc|[-+]\d\d(?::?\d\d)?)?)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?",
        rf"(?P<first>\d\d?)[-/.](?P<then>\d\d?)[-/.]{_YEAR}",
        rf"(?P<day>\d\d?)[- ](?P<month>[a-z]{{3,9}})\.?[- ]{_YEAR}",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_START_OF_TIME = re.compile(r",?[ t]\d\d?:", re.IGNORECASE)
_EPOCH = date(1970, 1, 1).toordinal()
# As POSIX reads a year of two digits.
_FIRST_SHORT_YEAR = 1969


def _days(text: str, order: str) -> float:
    """NaN for what is no date, and for one that reads two ways."""
    if not (found := next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)):
        return math.nan
    parts = found.groupdict()
    if "first" in parts:
        first, then = int(parts["first"]), int(parts["then"])
        if not order and first != then and max(first, then) <= 12:
            return math.nan
        day, month = (first, then) if order == DAY_FIRST or (not order and first > 12) else (then, first)
    else:
        name, day = parts["month"].lower(), int(parts["day"] or 1)
        month = (
            int(name) if name.isdigit() else next((n for n, own in enumerate(_MONTHS, 1) if own.startswith(name)), 0)
        )
    year = int(parts["year"])
    year = year if len(parts["year"]) == 4 else _FIRST_SHORT_YEAR + (year - _FIRST_SHORT_YEAR) % 100
    hour, minute, second = (float(parts[name] or 0) for name in ("hour", "minute", "second"))
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].lower() == "pm" else 0)
    try:
        whole = date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return math.nan
    return (
        whole + (3600 * hour + 60 * minute + second) / 86400 if hour <= 24 and max(minute, second) <= 60 else math.nan
    )


def _orders_that_fit(text: str) -> list[str]:
    return [order for order in (DAY_FIRST, MONTH_FIRST) if not math.isnan(_days(text, order))]


def starts_with_a_day(text: str) -> bool:
    """Whether it names a day of the calendar, whatever time follows. A code such as 20-45-77 does not."""
    return cells.is_date(text) and bool(_orders_that_fit(_START_OF_TIME.split(text)[0]))


def _needed_order(text: str) -> str:
    """Empty for a date that reads either way, and for what is no date."""
    if not (found := _FORMS[1].fullmatch(text)):
        return ""
    first, then = int(found["first"]), int(found["then"])
    return DAY_FIRST if 1 <= then <= 12 < first <= 31 else MONTH_FIRST if 1 <= first <= 12 < then <= 31 else ""


def order_of(texts: Iterable[str]) -> str:
    """The one order that these dates allow, or the empty one."""
    needed = set(map(_needed_order, texts)) - {""}
    return needed.pop() if len(needed) == 1 else ""


def _odd_cells(labels: Labels, unread: Flags, order: str) -> tuple[Flags, str]:
    """The texts that are to blame for those that could not be read, and why."""
    if order:
        return unread, f"is not a date with the {order}"
    if (no_dates := unread & np.array([not _orders_that_fit(text) for text in labels.texts])).any():
        return no_dates, "is not a date"
    needed = np.array([_needed_order(text) for text in labels.texts])
    rarer, usual = sorted((DAY_FIRST, MONTH_FIRST), key=lambda order: labels.counts()[needed == order].sum())
    if (needed == rarer).any():
        return needed == rarer, f"has the {rarer}, and other cells have the {usual}"
    return unread, "could have the day or the month first"


def days_of(table: Table, index: int, order: str, advice: str = "") -> Floats:
    """NaN at the gaps. Any other cell that is no date is an error."""
    column = table.columns[index]
    if table.kind(index) == "M":
        local = getattr(column, "dt", column).tz_localize(None) if getattr(column.dtype, "tz", None) else column
        days: Floats = (np.asarray(local, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        return days
    codes, texts = labels = table.labels(index)
    read = np.array([_days(text, order) for text in texts])
    if (unread := np.isnan(read) & np.array([not cells.is_gap_among_numbers(text) for text in texts])).any():
        odd, problem = _odd_cells(labels, unread, order)
        raise table.fault(index, int(np.argmax(odd[codes])), f"{problem}. Write it as in 2024-12-31. {advice}".rstrip())
    return read[codes]
