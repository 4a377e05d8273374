"""Lines of delimited text, split into rows of cells."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from encogpy.tables import cells
from encogpy.tables.read.limits import MAX_LINE_BYTES
from encogpy.tables.read.options import BLANKS
from encogpy.tables.table import MAX_COLUMNS

# More cells than any row may have, with a separator at its end.
_TOO_WIDE = MAX_COLUMNS + 2


class Record(NamedTuple):
    """A row of the file, which starts at line number `line` and ends before `end`."""

    line: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """How many of its cells are not empty."""
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        """Whether it starts with #, or is Markdown's fence around a pasted table. Errors such as #REF! are cells."""
        return self.cells[0].startswith(("#", "```")) and not self.cells[0].endswith(("!", "#N/A"))

    @property
    def has_number(self) -> bool:
        """Whether any of its cells is a number."""
        return any(map(cells.is_number, self.cells))

    def cell(self, index: int) -> str:
        """A cell, which is empty beyond the row's end."""
        return self.cells[index] if index < len(self.cells) else ""


def records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """Split lines as pandas does. Most have no quotes, and so need no parser."""
    source, line = iter(lines), first_line
    for text in source:
        if '"' in text:
            found, length = _quoted_row(chain([text], source), separator)
        else:
            found = text.split(None if separator == BLANKS else separator, _TOO_WIDE) or [""]
            length = 1
        yield Record(line, line + length, found)
        line += length


def _quoted_row(lines: Iterator[str], separator: str) -> tuple[list[str], int]:
    """The next row's cells, and how many lines it takes."""
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    # Under a separator that is only being tried, a whole line is one cell.
    earlier_limit = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        return next(reader), reader.line_num
    finally:
        csv.field_size_limit(earlier_limit)


def sample_of(
    lines: list[str], separator: str, first_line: int = 1, clean: Callable[[str], str] = str.strip
) -> list[Record]:
    """The rows that are not empty. One that is far too wide is cut short, and stays too wide."""
    found = records(lines, separator, first_line)
    cleaned = (record._replace(cells=[*map(clean, record.cells[:_TOO_WIDE])]) for record in found)
    return [record for record in cleaned if record.filled or len(record.cells) >= _TOO_WIDE]


def usual_width(sample: list[Record]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it."""
    rows = [record for record in sample if not record.is_comment] or sample
    counts = Counter(len(record.cells) for record in rows)
    return max(counts.items(), key=lambda item: (item[1], item[0]), default=(1, 0))
