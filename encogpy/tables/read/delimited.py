"""Delimited text as a table: pandas parses the rows, and those that are no data are set aside with a note."""

import math
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np

from encogpy.support.arrays import Flags
from encogpy.support.faults import Unreadable
from encogpy.support.spelling import option
from encogpy.tables import cells
from encogpy.tables.read import limits
from encogpy.tables.read.options import BLANKS, TableOptions, keep_advice
from encogpy.tables.read.records import Record, records
from encogpy.tables.read.sniff import TextLayout, find_layout, too_many_cells
from encogpy.tables.read.text_source import TextSource
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table

# The layout is found from this many lines, or characters.
_HEAD_LINES, _HEAD_CHARACTERS = 200, 1 << 18
# pandas would cut a wider table into pieces of a few rows, and pay for every column in each.
_WIDE = 2000
_SUMMARY = re.compile(r"(grand )?totals?|sum|average|mean", re.IGNORECASE)


def encoding_problem(options: TableOptions) -> str:
    """What to say of a file that is not text in the encoding that was given or assumed."""
    return (
        f"it is not text in {options.encoding or 'UTF-8'}. Name its encoding, as in {option('encoding', 'cp1252')} "
        f"for Excel's CSV or {option('encoding', 'utf-16')} for its Unicode text"
    )


def _read_head(file: IO[str], options: TableOptions) -> list[str]:
    """The first lines after those that the user skips, from which the layout is found."""
    lines, length = [], 0
    for line in islice(file, options.skip_rows, options.skip_rows + _HEAD_LINES):
        if "\0" in line:
            raise Unreadable(f"it holds a NUL character, so {encoding_problem(options)}")
        lines.append(line.rstrip("\n") + "\n")
        length += len(line)
        if length > _HEAD_CHARACTERS and len(lines) >= 5:
            break
    return lines


@dataclass(frozen=True)
class _Rows:
    """The rows under the header."""

    text: TextSource
    layout: TextLayout

    def __iter__(self) -> Iterator[Record]:
        """As the file has them. Only messages need this second, slower look."""
        with self.text.opened() as file:
            yield from records(islice(file, self.layout.skipped, None), self.layout.separator, self.layout.skipped + 1)

    def record(self, row: int) -> Record:
        """The cells of a row, counted from 0, and its place in the file."""
        return next(islice(self, row, None))

    def place(self, row: int) -> str:
        """Where a row stands, for a message."""
        return f"line {self.record(row).line}"

    def has_a_point(self) -> bool:
        """Whether any row has a point in it."""
        with self.text.opened() as file:
            for _ in range(self.layout.skipped):
                file.readline()
            return any("." in block for block in iter(partial(file.read, _HEAD_CHARACTERS), ""))

    def parse(self, decimal: str, as_text: Collection[int], verbatim: Collection[int], missing: list[str]) -> list[Any]:
        """All columns as Series. Those `as_text` stay text, and in those `verbatim` only an empty cell is missing."""
        import pandas

        layout = self.layout
        width = len(self.layout.names)
        plain_file = self.text.plain_file
        # Between commas, decimal commas are quoted. Such cells stay text here, and are read later.
        as_text = range(width) if decimal == layout.separator else {*as_text, *verbatim}
        missing_texts = (
            {index: [""] if index in verbatim else missing for index in range(width)} if verbatim else missing
        )
        with self.text.opened() as file, warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
            warnings.simplefilter("error", pandas.errors.ParserWarning)  # It would drop cells.
            has_open_quote = [file.readline().count('"') % 2 for _ in range(layout.skipped)]
            # Given a name, pandas reads on several cores. But it skips rows, not lines, and stumbles over lone CRs.
            by_name = plain_file and not any(has_open_quote) and getattr(file, "newlines", None) in ("\n", "\r\n")
            try:
                frame = pandas.read_csv(
                    plain_file if by_name else file,
                    skiprows=layout.skipped if by_name else 0,
                    compression=None,
                    sep=r"\s+" if layout.separator == BLANKS else layout.separator,
                    decimal="." if decimal == layout.separator else decimal,
                    names=range(width),
                    index_col=False,
                    dtype=dict.fromkeys(as_text, str),
                    na_values=missing_texts,
                    low_memory=width <= _WIDE,
                    keep_default_na=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                )
            except (pandas.errors.ParserError, pandas.errors.ParserWarning) as error:
                if "out of memory" in str(error):
                    raise MemoryError from error
                last = None
                for last in self:
                    if len(last.cells) > width:
                        raise Unreadable(too_many_cells(last, width)) from error
                raise Unreadable(f"a quote in the row at line {last and last.line} is never closed") from error
        return [column for _, column in frame.items()]


def _is_blank(column: Any, rows: Flags) -> Flags:
    """Which of these rows are empty in a column. The others come out false."""
    blank: Flags = rows & column.isna().to_numpy()
    if column.dtype.kind == "O":
        codes, values = column[rows].factorize()
        # The code of a missing value is -1.
        blank[rows] = np.array([*(isinstance(cell, str) and not cell.strip() for cell in values.tolist()), True])[codes]
    return blank


def _name_lines(found: Flags, rows: _Rows) -> str:
    """The first of these rows' lines and the count of the others, to start a note."""
    others = int(found.sum()) - 1
    return f"Line {rows.record(int(found.argmax())).line}" + (f" and {others:,} more" if others else "")


class _OddRows(NamedTuple):
    """Rows that lack their last cell. `has_separator` marks the empty ones that are more than an empty line."""

    empty: Flags
    has_separator: Flags
    comments: Flags
    short: Flags


def _find_odd_rows(table: Table, rows: _Rows, labels: Collection[str], *, keeps_all: bool) -> _OddRows:
    """Look again at the rows that lack their last cell. `labels` are those that a model knows in the first column."""
    first = table.columns[0]
    odd = _OddRows(*np.zeros((4, len(table)), np.bool_))
    last_named = max(index for index, name in enumerate(table.names) if name)
    suspect = _is_blank(table.columns[last_named], np.ones(len(table), np.bool_))
    if not suspect.any():
        return odd
    # Where whole rows start with #, as order numbers do, a short one that does is no comment.
    has_hashes = first.dtype.kind == "O" and first[~suspect].astype(str).str.startswith("#").any()
    for row, record in enumerate(islice(rows, np.flatnonzero(suspect)[-1] + 1)):
        if not suspect[row]:
            continue
        record = record._replace(cells=[cell.strip(" \t\n\x1a\xa0") for cell in record.cells])
        is_remark = record.is_comment and not (has_hashes and record.cells[0][1:2].strip())
        if not any(record.cells):
            odd.empty[row], odd.has_separator[row] = True, len(record.cells) > 1
        elif is_remark and len(record.cells) < len(table.columns) and not (keeps_all or record.cells[0] in labels):
            odd.comments[row] = True
        elif len(record.cells) <= last_named:
            odd.short[row] = True
    return odd


def _is_summary(first_column: Any, row: int, labels: Collection[str]) -> bool:
    """Whether a row starts with a word such as "Total", which no other row has and no model knows as a label."""
    label = first_column.iloc[row]
    if not (isinstance(label, str) and _SUMMARY.fullmatch(label.strip(" :"))):
        return False
    return (first_column == label).sum() == 1 and cells.key_of(cells.cleaned(label)) not in map(cells.key_of, labels)


def _find_unwanted_rows(table: Table, rows: _Rows, schema: Schema, *, keeps_all: bool) -> tuple[Flags, list[str]]:
    """Find the empty rows, the comments and a last row of totals, and return notes of them too."""
    labels = next((known for name, known in schema.labels.items() if table.matches(name) == [0]), ())
    empty, has_separator, comments, short = _find_odd_rows(table, rows, labels, keeps_all=keeps_all)
    unwanted = empty | comments
    # Empty cells at the end are a spreadsheet's leftovers, unless each row is to get an answer.
    end = np.flatnonzero(~empty).max(initial=-1) + 1
    empty[end:] &= has_separator[end:] & (keeps_all or bool(schema.names))
    # In a table of one column, an empty line is the only way to write a missing value.
    if keeps_all or len(table.columns) == 1:
        unwanted[empty] = False
        empty[:] = False

    kinds = ((empty, "empty"), (comments, "a comment"))
    notes = [f"{_name_lines(found, rows)}: skipped as {what}. {keep_advice()}" for found, what in kinds if found.any()]
    if short.any():
        record = rows.record(int(short.argmax()))
        others = int(short.sum()) - 1
        more = f", and so do {others:,} more" if others else ""
        notes.append(f"Line {record.line} ends after {len(record.cells)} cells{more}. The rest count as missing.")
    first = table.columns[0]
    kept = np.flatnonzero(~unwanted)
    if len(kept) > 2 and not keeps_all and _is_summary(first, kept[-1], labels):
        unwanted[kept[-1]] = True
        notes.append(f"The last row was skipped as a summary: it starts with {first.iloc[kept[-1]]!r}. {keep_advice()}")
    return unwanted, notes


def _parse_columns(
    rows: _Rows, header: Table, options: TableOptions, verbatim: Collection[str], schema: Schema
) -> list[Any]:
    """pandas reads a column as numbers only where that cannot lose a label's spelling or mistake a point."""
    from pandas.api.types import infer_dtype

    layout = rows.layout
    decimal = options.decimal or rows.layout.decimal
    wanted = {*schema.labels, *verbatim, *(name for entry in verbatim for name in entry.split(","))}
    as_written = {index for name in wanted for index in header.matches(name)}
    disputed = schema.numbers if len(layout.marks) > 1 and not options.decimal else ()
    as_text = {*layout.text_columns, *(index for name in disputed for index in header.matches(name))}
    missing = sorted(header.missing_texts)
    columns = rows.parse(decimal or ".", as_text, as_written, missing)
    # pandas types a long file piece by piece, and where the first lines show no mark, 1.200 may be a whole number.
    untyped = (index for index, column in enumerate(columns) if column.dtype == object)
    mixed = {index for index in untyped if infer_dtype(columns[index]).startswith("mixed")}
    pointed = [] if decimal else [index for index, column in enumerate(columns) if column.dtype.kind == "f"]
    if mixed or (pointed and rows.has_a_point()):
        again = rows.parse(decimal or ".", {*as_text, *mixed, *pointed}, as_written, missing)
        with_points = [index for index in pointed if again[index].str.contains(".", regex=False).any()]
        for index in (*mixed, *with_points):
            columns[index] = again[index]
    return columns


def read_delimited(
    text: TextSource, source: str, options: TableOptions, verbatim: Collection[str], schema: Schema
) -> Table:
    """Read delimited text, whose layout is found from its first lines.

    `source` names the text in messages. The other parameters are those of `reader.load_table`.

    Raises
    ------
    Unreadable
        If it is no table, or its layout cannot be told.
    """
    with text.opened() as file:
        head = _read_head(file, options)
    layout = find_layout(head, options, schema)
    # A row takes several lines if its quoted texts do.
    rows_per_line = sum(1 for _ in records(head, layout.separator)) / len(head)
    text.expect_cells_per_line(math.ceil(len(layout.names) * rows_per_line))
    rows = _Rows(text, layout)
    gaps = schema.gaps if options.gaps is None else options.gaps
    header = Table(
        layout.names,
        [],
        source,
        rows.place,
        decimal=options.decimal,
        likely_decimal=layout.decimal,
        marks=layout.marks,
        may_group_by_points=layout.separator == ";",
        gaps=gaps,
        reserved=schema.names,
    )
    columns = _parse_columns(rows, header, options, verbatim, schema)
    table = replace(header, columns=columns)
    if not (options.decimal or layout.decimal):
        texts = (index for index in range(len(columns)) if table.kind(index) == "O")
        marks = frozenset().union(*(table.votes(index) for index in texts))
        table = replace(table, likely_decimal=next(iter(marks)) if len(marks) == 1 else None)

    unwanted, notes = _find_unwanted_rows(table, rows, schema, keeps_all=options.as_written)
    kept = ~unwanted
    present = [
        index for index, name in enumerate(layout.names) if name or not _is_blank(columns[index], kept)[kept].all()
    ]
    limits.require_size(0, len(present))
    names, columns = [layout.names[index] for index in present], [columns[index] for index in present]
    table = replace(table, names=names, columns=columns, notes=(*layout.notes, *notes))
    return table.take(np.flatnonzero(kept)) if unwanted.any() else table
