"""A table's layout, from its first lines: the separator, the names, any row of units and the decimal mark."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import compress

from encogpy.support.faults import Unreadable
from encogpy.support.spelling import option
from encogpy.tables import cells
from encogpy.tables.read import limits
from encogpy.tables.read.header import MOST_TITLE_LINES, header_index
from encogpy.tables.read.likeness import Likeness, holds_numbers, likeness_of
from encogpy.tables.read.options import BLANKS, TableOptions, keep_advice
from encogpy.tables.read.records import Record, sample_of, usual_width
from encogpy.tables.read.separators import SEPARATORS, find_separator
from encogpy.tables.schema import Schema

# Excel's way to name the separator.
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
# A digit that is not a power, as in m2 or m^-2.
_STARTS_A_NUMBER = re.compile(r"(?<![\w^])(?<!\^-)\d")
_COUNT_NAME = re.compile(r"# ?of ", re.IGNORECASE)


@dataclass(frozen=True)
class TextLayout:
    """How delimited text holds its table.

    Attributes
    ----------
    separator
        What stands between the cells.
    names
        The columns' names. A column with no name has the empty one.
    skipped
        How many lines stand above the first row.
    decimal, marks
        The decimal mark that most cells need, if any does, and all the marks that some cell needs.
    text_columns
        The columns whose first cell is no number.
    notes
        What was skipped or assumed, for the user.
    """

    separator: str
    names: list[str]
    skipped: int
    decimal: str | None
    marks: frozenset[str]
    text_columns: list[int]
    notes: list[str]


def _is_units(row: Record, below: list[Record], width: int) -> bool:
    """Whether the row under the header is like no other: words over the numbers, and new words over the text."""
    if row.has_number:
        return False
    columns = [[record.cells[index] for record in below if index < len(record.cells)] for index in range(width)]
    numeric = [holds_numbers(column) for column in columns]
    filled = [index for index, cell in enumerate(row.cells) if cell]
    units = [row.cells[index] for index in filled if numeric[index]]
    if any(unit in cells.MISSING_TEXTS or _STARTS_A_NUMBER.search(unit) for unit in units):
        return False
    is_new = all(row.cells[index] not in columns[index] for index in filled if not numeric[index])
    # One word among the numbers may be a dirty cell, unless the rest of its row is empty.
    return is_new and (len(units) > 1 or len(units) == len(filled) == 1 < len(columns))


def _find_known_header(
    lines: list[str], first_line: int, separator: str | None, schema: Schema
) -> tuple[str, int] | None:
    """The separator and the line at which a model finds the most of its names, if it finds half of those it uses."""
    best = None
    most = max((len(schema.numbers) + len(schema.labels) - 1) / 2 - 0.25, 0)
    # Tabs may split the header, and only blanks of both kinds the rows.
    is_mixed = not separator and any("\t" in line for line in lines) and find_separator(lines) == BLANKS
    candidates = (BLANKS, *SEPARATORS) if is_mixed else (*SEPARATORS, BLANKS)
    for tried in (separator,) if separator else candidates:
        for record in sample_of(lines[:MOST_TITLE_LINES], tried, first_line, cells.cleaned):
            if (count := sum(map(schema.knows, set(record.cells)))) > most:
                best, most = (tried, record.line), count
    return best


def _has_row_names(header: Record, body: list[Record], lines: list[str]) -> bool:
    """R's write.table and pandas' to_string give them no place in the header. They are quoted, or count the rows."""
    firsts = [record.cells[0] for record in body]
    are_longer = bool(body) and all(len(record.cells) == len(header.cells) + 1 and record.cells[-1] for record in body)
    counts = [str(row) for row in range(len(firsts) + 1)]
    are_counted = len(firsts) > 2 and firsts in (counts[:-1], counts[1:])
    return are_longer and len(set(firsts)) == len(firsts) and (lines[-1].startswith('"') or are_counted)


def _read_names(header: Record, separator: str, notes: list[str], *, keeps_all: bool) -> list[str]:
    """The header's cells, without the sign of a comment before them."""
    first, *rest = header.cells
    if separator == BLANKS and first == "#":
        return rest
    if not header.is_comment or first == "#" or keeps_all or _COUNT_NAME.match(first):
        return header.cells
    notes.append(f"The # that starts line {header.line} is taken for the sign of a comment. {keep_advice()}")
    return [first.lstrip("# "), *rest]


def _find_top(sample: list[Record], options: TableOptions, known_line: int | None) -> int:
    """The index of the table's first row in the sample. `known_line` is where a model has found its names."""
    if known_line is not None:
        return [record.line for record in sample].index(known_line)
    if options.as_written:
        return 0
    if options.header:
        return header_index(sample)
    return next((index for index, record in enumerate(sample) if not record.is_comment), 0)


def _require_names(header: Record, body: list[Record]) -> None:
    """Refuse a header that looks like a row of data, which would be lost."""
    if likeness_of(header, body) == Likeness.DATA:
        held = "numbers" if header.has_number else "values like those beneath it"
        raise Unreadable(
            f"line {header.line} holds {held}, not names. If there is no header, pass {option('header', False)}, "
            f"and the columns are named 1, 2, 3 and so on. If these are the names, pass {option('as_written', True)}"
        )


def _pad_names(names: list[str], header: Record, body: list[Record]) -> list[str]:
    """Add an empty name for each further cell that rows end with. Those must be empty."""
    if not any(names):
        advice = f"Pass {option('skip_rows')} or {option('header', False)}"
        raise Unreadable(f"line {header.line} names no column. {advice}")
    for record in body:
        if any(record.cells[len(names) :]) and not record.is_comment:
            raise Unreadable(too_many_cells(record, len(names)))
    width = max((len(record.cells) for record in body), default=0)
    return names + [""] * (width - len(names))


def _count_decimal_marks(names: list[str], body: list[Record], schema: Schema) -> Counter[str]:
    """How many cells need each mark. A model's label such as 3.10 says nothing of how numbers are written."""
    labelled = set(map(cells.name_key, schema.labels))
    voters = [cells.name_key(name) not in labelled for name in names]
    return cells.votes_of(cell for record in body for cell in compress(record.cells, voters))


def find_layout(lines: list[str], options: TableOptions, schema: Schema) -> TextLayout:
    """Find what the user has not said about a table's layout.

    Parameters
    ----------
    lines
        The first lines after those that the user skips.
    options
        What the user has said.
    schema
        What a model knows of the columns. A row with its names is the header, whatever it looks like.

    Returns
    -------
    TextLayout

    Raises
    ------
    Unreadable
        If there are no rows, the header looks like data, or a row has too many cells.
    """
    first_line = options.skip_rows + 1
    separator = options.separator
    if lines and (named := _SEPARATOR_LINE.fullmatch(lines[0])):
        lines = lines[1:]
        first_line = first_line + 1
        separator = separator or named[1]
    known = _find_known_header(lines, first_line, separator, schema) if options.header and schema.names else None
    separator, known_line = known or (separator or find_separator(lines), None)
    if not (sample := sample_of(lines, separator, first_line, cells.cleaned)):
        raise Unreadable("it has no rows")
    # A separator may end each line.
    limits.require_size(0, max(len(record.cells) for record in sample) - 1)

    top = _find_top(sample, options, known_line)
    notes = []
    header, body = sample[top], sample[top + 1 if options.header else top :]
    if top:
        advice = "" if known else f" With {option('as_written', True)}, it starts after {option('skip_rows')}."
        notes.append(f"The table starts at line {header.line}. What stands above it was skipped.{advice}")
    if options.header:
        names = _read_names(header, separator, notes, keeps_all=options.as_written)
        names = ["", *names] if _has_row_names(header._replace(cells=names), body, lines) else names
        if not (known or options.as_written):
            _require_names(header._replace(cells=names), body)
    else:
        names = [str(number + 1) for number in range(usual_width(body)[0])]
    names = _pad_names(names, header, body)

    skipped = (header.end if options.header else header.line) - 1
    if options.header and len(body) > 1 and not options.as_written and _is_units(body[0], body[1:], len(names)):
        notes.append(f"Line {body[0].line} was skipped as a row of units. {keep_advice()}")
        skipped, body = body[0].end - 1, body[1:]
    votes = _count_decimal_marks(names, body, schema)
    first_row = enumerate(body[0].cells if body else [])
    text_columns = [index for index, cell in first_row if cell not in cells.MISSING_TEXTS and not cells.is_number(cell)]
    return TextLayout(separator, names, skipped, cells.commonest(votes), frozenset(votes), text_columns, notes)


def too_many_cells(record: Record, width: int) -> str:
    """What to say of a row that is wider than the table."""
    return (
        f"line {record.line} has {len(record.cells)} cells, and the table has {width} columns. "
        f"Quote the cells that hold the separator, or give {option('separator')} or {option('skip_rows')}"
    )
