"""Finding the separator, the header and the decimal mark in the first lines of a table."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, pairwise
from typing import NamedTuple

from encogpy.formats.faults import Unreadable
from encogpy.formats.tables.options import BLANKS, KEEP_ADVICE, TableOptions
from encogpy.model.data import cells
from encogpy.model.data.schema import Schema

# On a tie the first wins, because a comma may also be a decimal mark.
_SEPARATORS = ("\t", ";", "|", ",")
# Excel's way to name the separator.
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
# A digit that is not a power, as in m2 or m^-2.
_STARTS_A_NUMBER = re.compile(r"(?<![\w^])(?<!\^-)\d")
_COUNT_NAME = re.compile(r"# ?of ", re.IGNORECASE)
_MOST_TITLE_LINES = 50


class Record(NamedTuple):
    """A row of the file, which starts at line number `line` and ends before `end`."""

    line: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not self.cells[0].endswith(("!", "#N/A"))

    @property
    def has_number(self) -> bool:
        return any(map(cells.is_number, self.cells))


@dataclass(frozen=True)
class TextLayout:
    """The rows start after `skipped` lines. A column with no name has the empty one."""

    separator: str
    names: list[str]
    skipped: int
    decimal: str | None
    # All the decimal marks that some cell needs.
    marks: frozenset[str]
    text_columns: list[int]
    notes: list[str]


def records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """Split lines as pandas does. Most have no quotes, and so need no parser."""
    source, line = iter(lines), first_line
    for text in source:
        if '"' in text:
            reader = csv.reader(chain([text], source), delimiter=separator, skipinitialspace=True)
            found, length = next(reader), reader.line_num
        else:
            found, length = (text.split() or [""] if separator == BLANKS else text.split(separator)), 1
        yield Record(line, line + length, found)
        line += length


def _sample(lines: list[str], separator: str, first_line: int, clean: Callable[[str], str] = str.strip) -> list[Record]:
    found = (record._replace(cells=[*map(clean, record.cells)]) for record in records(lines, separator, first_line))
    return [record for record in found if record.filled]


def _usual_width(sample: list[Record]) -> tuple[int, int]:
    """The most common number of cells, and how many rows have it."""
    rows = [record for record in sample if not record.is_comment] or sample
    counts = Counter(len(record.cells) for record in rows)
    return max(counts.items(), key=lambda item: (item[1], item[0]), default=(1, 0))


def _find_separator(lines: list[str]) -> str:
    widths = {separator: _usual_width(_sample(lines, separator, 1)) for separator in _SEPARATORS}
    if splitting := [separator for separator in _SEPARATORS if widths[separator][0] > 1]:
        return max(splitting, key=lambda separator: widths[separator][1])
    words = _sample(lines, BLANKS, 1)
    are_cells = words and (sum(map(cells.is_number, words[-1].cells)) > 1 or '" "' in lines[0])
    return BLANKS if are_cells and _usual_width(words)[0] > 1 else ","


def _header_index(sample: list[Record]) -> int:
    """Titles, comments and the upper row of a double header are emptier than the row that has the names."""
    typical = sorted(record.filled for record in sample[-20:])[len(sample[-20:]) // 2]
    index = next(index for index, record in enumerate(sample) if 2 * record.filled >= typical)
    for above, below in pairwise(sample[index:]):
        is_title = below.filled > above.filled or (above.is_comment and not below.is_comment)
        has_room = above.filled + (not above.cells[0]) < max(typical, below.filled) or above.is_comment
        skips = above.is_comment and below.is_comment
        # A row with numbers is data, unless what stands above it is too short to name its columns.
        too_short = above.filled == 1 < below.filled - 1 and len(above.cells) == 1
        if not (skips or too_short or (is_title and has_room and not below.has_number)):
            break
        index += 1
    return index


def _holds_numbers(column: list[str]) -> bool:
    present = [cell for cell in column if not cells.is_gap_among_numbers(cell)]
    return 2 * sum(map(cells.is_number, present)) > len(present)


def _is_units(row: Record, columns: list[list[str]]) -> bool:
    """Whether the row under the header is like no other: words over the numbers, and new words over the text."""
    if row.has_number:
        return False
    numeric = [_holds_numbers(column) for column in columns]
    filled = [index for index, cell in enumerate(row.cells) if cell]
    units = [row.cells[index] for index in filled if numeric[index]]
    if any(unit in cells.GAPS or _STARTS_A_NUMBER.search(unit) for unit in units):
        return False
    is_new = all(row.cells[index] not in columns[index] for index in filled if not numeric[index])
    # One word among the numbers may be a dirty cell, unless the rest of its row is empty.
    return is_new and (len(units) > 1 or len(units) == len(filled) == 1 < len(columns))


def _known_header(lines: list[str], first_line: int, separator: str | None, schema: Schema) -> tuple[str, int] | None:
    """The separator and the line at which a model finds the most of its names, if it finds half of those it uses."""
    best, most = None, (len(schema.numbers) + len(schema.labels) - 1) / 2 - 0.25
    for own in (separator,) if separator else (*_SEPARATORS, BLANKS):
        for record in _sample(lines[:_MOST_TITLE_LINES], own, first_line, cells.cleaned):
            if (count := sum(map(schema.knows, set(record.cells)))) > max(most, 0):
                best, most = (own, record.line), count
    return best


def _looks_like_data(header: Record, body: list[Record]) -> bool:
    """Years and wavelengths are names, but they run in order, and the other names do not come back as values."""
    names = header.cells
    if names == [str(number) for number in range(len(names))] or not header.has_number:
        return False
    if all(map(cells.is_number, names)):
        return True
    columns = [[record.cells[index] for record in body if index < len(record.cells)] for index in range(len(names))]
    numeric = [name for name, column in zip(names, columns, strict=True) if _holds_numbers(column)]
    numbers = [cells.number_in(name, ".") or cells.number_in(name, ",") for name in numeric if name not in cells.GAPS]
    if not numbers or not all(numbers):
        return False
    values = [number.value for number in numbers if number]
    runs = values in (sorted(values), sorted(values, reverse=True)) and (
        len(values) > 3 or not any(v % 1 for v in values)
    )
    comes_back = (name in column for name, column in zip(names, columns, strict=True) if not cells.is_number(name))
    return any(comes_back) or not runs


def _has_row_names(header: Record, body: list[Record], lines: list[str]) -> bool:
    """R's write.table gives them no place in the header. They are quoted, or count the rows."""
    firsts = [record.cells[0] for record in body]
    are_longer = bool(body) and all(len(record.cells) == len(header.cells) + 1 and record.cells[-1] for record in body)
    are_counted = len(firsts) > 2 and firsts == [str(number + 1) for number in range(len(firsts))]
    return are_longer and len(set(firsts)) == len(firsts) and (lines[-1].startswith('"') or are_counted)


def _names(header: Record, separator: str, keeps_all: bool, notes: list[str]) -> list[str]:
    first, *rest = header.cells
    if separator == BLANKS and first == "#":
        return rest
    if not header.is_comment or first == "#" or keeps_all or _COUNT_NAME.match(first):
        return header.cells
    notes.append(f"The # that starts line {header.line} is taken for the sign of a comment. {KEEP_ADVICE}")
    return [first.lstrip("# "), *rest]


def find_layout(lines: list[str], options: TableOptions, schema: Schema) -> TextLayout:
    first_line, separator, has_header = options.skip_rows + 1, options.separator, options.header
    if lines and (named := _SEPARATOR_LINE.fullmatch(lines[0])):
        lines, first_line, separator = lines[1:], first_line + 1, separator or named[1]
    known = _known_header(lines, first_line, separator, schema) if has_header and schema.names else None
    separator = known[0] if known else separator or _find_separator(lines)
    sample, notes = _sample(lines, separator, first_line, cells.cleaned), []
    if not sample:
        raise Unreadable("it has no rows")
    if known or options.as_written:
        top = [record.line for record in sample].index(known[1]) if known else 0
    else:
        top = _header_index(sample) if has_header else next((i for i, r in enumerate(sample) if not r.is_comment), 0)
    header, body = sample[top], sample[top + has_header :]
    if top:
        notes.append(f"The table starts at line {header.line}. What stands above it was skipped.")
        notes[-1] += "" if known else " With --as-written, it starts after --skip-rows."

    names = [str(number + 1) for number in range(_usual_width(body)[0])]
    if has_header:
        names = _names(header, separator, options.as_written, notes)
        if not (known or options.as_written) and _looks_like_data(header._replace(cells=names), body):
            raise Unreadable(
                f"line {header.line} holds numbers, not names. If there is no header, pass --no-header, "
                "and the columns are named 1, 2, 3 and so on. If these are the names, pass --as-written"
            )
        names = ["", *names] if _has_row_names(header._replace(cells=names), body, lines) else names
    if not any(names):
        raise Unreadable(f"line {header.line} names no column. Pass --skip-rows or --no-header")
    named_width = len(names)
    names = [*names, *[""] * (max((len(record.cells) for record in body), default=0) - named_width)]
    for record in body:
        if any(record.cells[named_width:]) and not record.is_comment:
            raise Unreadable(too_many_cells(record, named_width))

    columns = [[record.cells[i] for record in body[1:] if i < len(record.cells)] for i in range(len(names))]
    skipped = (header.end if has_header else header.line) - 1
    if has_header and len(body) > 1 and not options.as_written and _is_units(body[0], columns):
        notes.append(f"Line {body[0].line} was skipped as a row of units. {KEEP_ADVICE}")
        skipped, body = body[0].end - 1, body[1:]
    # A label such as 3.10 says nothing of how numbers are written.
    labelled = set(map(cells.name_key, schema.labels))
    voters = [cells.name_key(name) not in labelled for name in names]
    votes = cells.votes_of(cell for record in body for cell in compress(record.cells, voters))
    first_row = body[0].cells if body else []
    text_columns = [i for i, cell in enumerate(first_row) if cell not in cells.GAPS and not cells.is_number(cell)]
    return TextLayout(separator, names, skipped, cells.commonest(votes), frozenset(votes), text_columns, notes)


def too_many_cells(record: Record, width: int) -> str:
    return (
        f"line {record.line} has {len(record.cells)} cells, and the table has {width} columns. "
        "Quote the cells that hold the separator, or give --separator or --skip-rows"
    )
