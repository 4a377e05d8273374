"""Whether a row holds names or data, judged by the rows beneath it."""

import math
import re
from collections import Counter
from enum import IntEnum
from itertools import filterfalse, islice, pairwise

from encogpy.tables import cells
from encogpy.tables.dates import looks_like_a_date
from encogpy.tables.read.records import Record

_DIGITS = re.compile(r"\d+")
# How statistical offices write a missing value.
_NOT_AVAILABLE = frozenset({":", "..", "...", "\u2026"})
_FIRST_YEAR = 1750
_LAST_YEAR = 2100
# What a row of data would show less often than this is a sign of names.
_RARE = 0.02
# This many of a column's cells show whether it holds numbers.
_CELLS_TRIED = 25


class Likeness(IntEnum):
    """What a row seems to hold. The greater, the more it looks like a header."""

    DATA = 0
    LIKELY_DATA = 1
    UNSURE = 2
    LIKELY_NAMES = 3
    NAMES = 4


def _is_missing(cell: str) -> bool:
    """Whether a cell would stand for a missing number."""
    return cells.is_missing_among_numbers(cell) or cell in _NOT_AVAILABLE


def holds_numbers(column: list[str]) -> bool:
    """Whether most of a column's first cells are numbers."""
    present = [*islice(filterfalse(_is_missing, column), _CELLS_TRIED)]
    return 2 * sum(cells.is_plain_number(cell) or cells.is_number(cell) for cell in present) > len(present)


def _value(cell: str) -> float:
    """A cell's number, by either decimal mark, or NaN."""
    if cells.is_plain_number(cell):
        return float(cell)
    number = cells.number_in(cell, ".") or cells.number_in(cell, ",")
    return number.value if number else math.nan


def _pattern(cell: str) -> str:
    """What dates share, or addresses, or codes such as item7 and item12."""
    if "@" in cell:
        return "@"
    return "0-0-0" if looks_like_a_date(cell) else _DIGITS.sub("0", cell)


def _fits(cell: str, column: list[str]) -> bool | None:
    """Whether a text is like those of a column. None if they are too varied, or too few, to tell."""
    counts = Counter(_pattern(other) for other in column if not _is_missing(other))
    if cell in column or 2 * counts[_pattern(cell)] > counts.total():
        # A survey's export repeats an option's name wherever it was ticked.
        return None if set(column) == {cell, ""} else True
    seen_once = sum(count == 1 for count in counts.values())
    return False if 8 * (seen_once + 1) <= counts.total() else None


def likeness_of(row: Record, below: list[Record]) -> Likeness:
    """Judge a row by the rows `below` it: words over numbers are names, and cells like those beneath are data."""
    if row.cells == [str(number) for number in range(len(row.cells))]:  # pandas' own names
        return Likeness.LIKELY_NAMES
    # Files that were joined repeat their header.
    below = [record for record in below if record.cells != row.cells]
    numbered: list[int] = []
    fits: Counter[bool | None] = Counter()
    over_numbers = 0
    for index, cell in enumerate(row.cells):
        if _is_missing(cell):
            continue
        if cells.is_number(cell):
            numbered.append(index)
        elif holds_numbers(column := [record.cell(index) for record in below]):
            over_numbers += 1
        else:
            fits[_fits(cell, column)] += 1
    alike = fits[True]
    unlike = over_numbers + fits[False]
    if numbered:
        # A blank first name stands over an index.
        has_support = unlike > 0 or (not row.cells[0] and all(record.cells[0] for record in below))
        numbers = _likeness_of_numbers(row, below, numbered, has_support=has_support)
        if alike > unlike:
            return Likeness.UNSURE if numbers == Likeness.NAMES else Likeness.DATA
        is_mostly_words = over_numbers >= len(numbered) or (over_numbers > 0 and not alike)
        return max(numbers, Likeness.UNSURE) if is_mostly_words else numbers
    if alike > unlike:
        return Likeness.DATA if not unlike and 2 * alike > max(row.filled, 2) else Likeness.LIKELY_DATA
    if alike == unlike:
        return Likeness.UNSURE
    return Likeness.NAMES if over_numbers and unlike > alike + 1 else Likeness.LIKELY_NAMES


def _is_year(value: float) -> bool:
    """Whether a number could be a year."""
    return _FIRST_YEAR <= value <= _LAST_YEAR and value.is_integer()


def _is_ordered(values: list[float]) -> bool:
    """Whether the values rise throughout, or fall throughout."""
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def _is_evenly_spaced(values: list[float]) -> bool:
    """Whether three or more values run in equal steps."""
    steps = [b - a for a, b in pairwise(values)]
    return len(steps) > 1 and steps[0] != 0 and all(math.isclose(step, steps[0], rel_tol=1e-6) for step in steps)


def _is_far_from(value: float, column: list[float]) -> bool:
    """Whether a value lies outside a column's range by more than the width of that."""
    low = min(column, default=value)
    high = max(column, default=value)
    return not 2 * low - high <= value <= 2 * high - low


def _likeness_of_numbers(row: Record, below: list[Record], indices: list[int], *, has_support: bool) -> Likeness:
    """Years, wavelengths and doses can be names. They run in order, as the rows beneath them do not."""
    values = [_value(row.cells[index]) for index in indices]
    count = len(indices)
    rows = [[_value(record.cell(index)) for index in indices] for record in below]
    columns = [[value for value in column if not math.isnan(value)] for column in zip(*rows, strict=True)]
    beneath = [value for column in columns for value in column]
    has_words = count < len(row.cells)
    if all(map(_is_year, values)) and (sum(map(_is_year, beneath)) / max(len(beneath), 1)) ** count < _RARE:
        if count > 1:
            return Likeness.NAMES
        return Likeness.UNSURE if has_words else Likeness.DATA
    if not beneath and any(not _is_missing(record.cell(index)) for record in below for index in indices):
        return Likeness.UNSURE
    if not _is_ordered(values):
        return Likeness.DATA
    is_even = _is_evenly_spaced(values) and 4 * sum(map(_is_evenly_spaced, rows)) < len(rows)
    is_alone_in_order = 4 * sum(map(_is_ordered, rows)) < len(rows)
    comes_back = all(value in column for value, column in zip(values, columns, strict=False))
    are_far = all(map(_is_far_from, values, columns))
    if len(rows) > 2 and ((is_even and not comes_back and (count > 3 or are_far)) or (is_alone_in_order and count > 7)):
        return Likeness.NAMES
    are_whole = all(value.is_integer() for value in values)
    stands_out = (
        has_support
        or (is_alone_in_order and count > 4)
        or (values[0] in (0, 1) and values[-1] == values[0] + count - 1 and not comes_back)
        or (are_whole and 4 * sum(value.is_integer() for value in beneath) < len(beneath))
        or are_far
    )
    return Likeness.UNSURE if has_words and (is_even or (stands_out and (are_whole or count > 3))) else Likeness.DATA
