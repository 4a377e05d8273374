"""What a table's column is meant to hold, however dirty it is: dates, numbers or classes."""

import re
from collections import Counter

import numpy as np

from encogpy.support.arrays import Flags, Integers
from encogpy.support.spelling import option
from encogpy.tables import cells
from encogpy.tables.dates import are_dates
from encogpy.tables.durations import hours_in
from encogpy.tables.table import Labels, Table

# Text is judged by this many rows, so that a million identifiers are never parsed.
SAMPLE_ROWS = 2000
# Whole numbers that count up from 0 or 1 are taken for class codes, up to this many.
_MOST_CLASS_CODES = 20
# Fewer different numbers or dates than this, in less than _STRAY_PROPORTION of the rows, are strays among labels.
_MANY_VALUES = 10
_STRAY_PROPORTION = 0.05
_QUANTITY = re.compile(r"[-+]?\d[\d.,]* ?([^\d\s.,]\S{0,6})")


def other_uses() -> str:
    """The advice that ends an error about a cell of an input."""
    return f"If the column holds labels, pass {option('categorical')}; to leave it out, {option('ignore')}."


def sample_of(table: Table, index: int) -> Table:
    """One column, in rows from all over the table. Of a column that is nearly empty, the rows that are not."""
    sample = table.only(index).take(_spread_rows(len(table)))
    if len(sample) == len(table) or np.mean(~sample.labels(0).is_missing()) > _STRAY_PROPORTION:
        return sample
    filled = np.flatnonzero(~table.labels(index).is_missing())
    return table.only(index).take(filled[_spread_rows(len(filled))]) if len(filled) else sample


def are_present(labels: Labels) -> Flags:
    """Which texts would not stand for a missing value among numbers or dates, as a dash would."""
    return np.array([not cells.is_missing_among_numbers(text) for text in labels.texts])


def holds_dates(table: Table, index: int) -> bool:
    """Whether a column is meant to hold dates."""
    if table.kind(index) != "O":
        return table.kind(index) == "M"
    labels = sample_of(table, index).labels(0)
    return _prevail(labels, are_dates(labels.texts))


def holds_numbers(table: Table, index: int) -> bool:
    """Whether a column is meant to hold numbers or durations. Read as labels, it would be silently wrong.

    Raises
    ------
    DataError
        If its numbers have a unit beside them.
    """
    if table.kind(index) in "biufmMc":
        return table.kind(index) in "iufm"
    sample = sample_of(table, index)
    codes, texts = labels = sample.labels(0)
    is_number = np.array([cells.is_number(text) for text in texts])
    is_duration = np.array([hours_in(text) is not None for text in texts])
    is_other = are_present(labels) & ~is_number & ~is_duration
    # "30 days", "60 days" and "1 year" are a menu of labels.
    is_menu = is_other.any() and len(texts) <= _MANY_VALUES and not any(":" in text for text in texts)
    if _prevail(labels, is_number if is_menu else is_number | is_duration):
        return True
    units = Counter(found[1] for text in texts if (found := _QUANTITY.fullmatch(text)))
    if units and 2 * max(units.values()) > max(is_other.sum(), 20):
        problem = f"is a number with a unit. Keep the unit in the header only. {other_uses()}"
        raise sample.fault(0, int(np.argmax(is_other[codes])), problem)
    return False


def is_in_hours(table: Table, index: int) -> bool:
    """Whether a column of numbers was written as times of day or as durations."""
    return table.kind(index) not in "biuf" and table.reading(index).symbol == cells.CLOCK


def holds_durations(table: Table, index: int) -> bool:
    """Whether a column of numbers was written as lengths of time."""
    return is_in_hours(table, index) and table.holds_durations(index)


def looks_like_classes(table: Table, index: int) -> bool:
    """Whether a target holds labels, two whole numbers, or codes that count up from 0 or 1.

    Raises
    ------
    DataError
        If it is meant to hold numbers, and a cell is none.
    """
    if not holds_numbers(table, index):
        return True
    values = table.numbers(index, f"If the column holds labels, pass {option('task', 'classification')}.")
    if holds_durations(table, index):
        return False
    # The first rows settle most regressions, without a sort of all.
    if np.any(values[:100] % 1 > 0) or len(np.unique(values[:1000])) > _MOST_CLASS_CODES + 1:
        return False
    distinct = np.unique(values[~np.isnan(values)])
    if not 2 <= len(distinct) <= _MOST_CLASS_CODES or np.any(distinct % 1 > 0):
        return False
    are_codes = distinct[0] in (0, 1) and np.all(np.diff(distinct) == 1) and len(values) >= 5 * len(distinct)
    return bool(len(distinct) == 2 or are_codes)


def _spread_rows(count: int) -> Integers:
    """At most `SAMPLE_ROWS` of so many rows, evenly apart."""
    return np.unique(np.linspace(0, count - 1, min(count, SAMPLE_ROWS)).astype(np.intp))


def _prevail(labels: Labels, chosen: Flags) -> bool:
    """Whether the chosen texts are what a column is meant to hold, by their rows or by their variety."""
    counts = labels.counts()
    others = are_present(labels) & ~chosen
    rows, other_rows = counts[chosen].sum(), counts[others].sum()
    are_strays = chosen.sum() < _MANY_VALUES and rows < _STRAY_PROPORTION * other_rows
    return bool(rows >= max(1, other_rows) or (chosen.sum() > max(others.sum(), 2) and not are_strays))
