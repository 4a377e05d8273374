"""A table's layout, from its first lines: the separator, the names, any row of units and the decimal mark."""

import re
from dataclasses import dataclass
from itertools import compress

from encogpy.support.faults import Unreadable
from encogpy.tables import cells
from encogpy.tables.read import limits
from encogpy.tables.read.header import MOST_TITLE_LINES, header_index
from encogpy.tables.read.likeness import Likeness, holds_numbers, likeness_of
from encogpy.tables.read.options import BLANKS, KEEP_ADVICE, TableOptions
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
    """The rows start after `skipped` lines. A column with no name has the empty one."""

    separator: str
    names: list[str]
    skipped: int
    decimal: str | None
    # All the decimal marks that some cell needs.
    marks: frozenset[str]
    text_columns: list[int]
    notes: list[str]


def _is_units(row: Record, columns: list[list[str]]) -> bool:
    """Whether the row under the header is like no other: words over the numbers, and new words over the text."""
    if row.has_number:
        return False
    numeric = [holds_numbers(column) for column in columns]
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
    # Tabs may split the header, and only blanks of both kinds the rows.
    is_mixed = not separator and any("\t" in line for line in lines) and find_separator(lines) == BLANKS
    for tried in (separator,) if separator else (BLANKS, *SEPARATORS) if is_mixed else (*SEPARATORS, BLANKS):
        for record in sample_of(lines[:MOST_TITLE_LINES], tried, first_line, cells.cleaned):
            if (count := sum(map(schema.knows, set(record.cells)))) > max(most, 0):
                best, most = (tried, record.line), count
    return best


def _has_row_names(header: Record, body: list[Record], lines: list[str]) -> bool:
    """R's write.table and pandas' to_string give them no place in the header. They are quoted, or count the rows."""
    firsts = [record.cells[0] for record in body]
    are_longer = bool(body) and all(len(record.cells) == len(header.cells) + 1 and record.cells[-1] for record in body)
    are_counted = len(firsts) > 2 and any(
        firsts == [str(start + row) for row in range(len(firsts))] for start in (0, 1)
    )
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
    separator = known[0] if known else separator or find_separator(lines)
    sample, notes = sample_of(lines, separator, first_line, cells.cleaned), []
    if not sample:
        raise Unreadable("it has no rows")
    # A separator may end each line.
    limits.require_size(0, max(len(record.cells) for record in sample) - 1)
    if known or options.as_written:
        top = [record.line for record in sample].index(known[1]) if known else 0
    else:
        top = header_index(sample) if has_header else next((i for i, r in enumerate(sample) if not r.is_comment), 0)
    header, body = sample[top], sample[top + has_header :]
    if top:
        notes.append(f"The table starts at line {header.line}. What stands above it was skipped.")
        notes[-1] += "" if known else " With --as-written, it starts after --skip-rows."

    names = [str(number + 1) for number in range(usual_width(body)[0])]
    if has_header:
        names = _names(header, separator, options.as_written, notes)
        names = ["", *names] if _has_row_names(header._replace(cells=names), body, lines) else names
        if not (known or options.as_written) and likeness_of(header._replace(cells=names), body) == Likeness.DATA:
            held = "numbers" if header.has_number else "values like those beneath it"
            raise Unreadable(
                f"line {header.line} holds {held}, not names. If there is no header, pass --no-header, "
                "and the columns are named 1, 2, 3 and so on. If these are the names, pass --as-written"
            )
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
