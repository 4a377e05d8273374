"""Reading tables through pandas: delimited text, Excel and Parquet."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from encogpy.errors import DataError, OptionError, warn
from encogpy.formats.atomic import PathLike
from encogpy.formats.faults import Unreadable
from encogpy.formats.tables.sniff import BLANKS, Record, TextLayout, find_layout, records, too_many_cells
from encogpy.model.data import cells
from encogpy.model.data.table import MAX_COLUMNS, Table, as_table
from encogpy.support.arrays import Flags
from encogpy.support.checks import one_of, whole_number

STANDARD_INPUT = "-"

Opener: TypeAlias = Callable[[], IO[str]]
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_EXCEL, _PARQUET = (".xlsx", ".xlsm", ".xls", ".ods"), (".parquet", ".pq")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": BLANKS}
# The layout is found from this many lines, or characters.
_HEAD_LINES, _HEAD_CHARACTERS = 200, 1 << 18
_SUMMARY = re.compile(r"(grand )?totals?|sum|average|mean", re.IGNORECASE)


@dataclass(frozen=True)
class TableOptions:
    """How to read a file. What is None is found from its first lines."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    header: bool = True
    sheet: str | None = None

    def __post_init__(self) -> None:
        separator = _SEPARATOR_NAMES.get(self.separator or "", self.separator)
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
            raise OptionError(f"The separator must be one character, 'tab' or 'space', not {separator!r}.")
        object.__setattr__(self, "separator", separator)
        if self.decimal is not None:
            one_of("decimal mark", self.decimal, (".", ","))
        whole_number("The number of rows to skip", self.skip_rows, at_least=0)


def read_table(
    path: PathLike,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int = 0,
    header: bool = True,
    sheet: str | None = None,
) -> Any:
    """Return a file as a DataFrame, read as the commands read it. A column with a dirty cell stays text."""
    import pandas

    table = load_table(path, TableOptions(separator, decimal, encoding, skip_rows, header, sheet))
    for note in table.notes:
        warn(note)
    columns = {}
    for index, column in enumerate(table.columns):
        values, dirty = table.reading(index)
        columns[index] = values if table.kind(index) == "O" and not dirty.any() else column.reset_index(drop=True)
    return pandas.DataFrame(columns).set_axis(table.names, axis=1)


def load_table(path: PathLike, options: TableOptions, verbatim: Collection[str] = ()) -> Table:
    """The columns named in `verbatim` keep their text, even if it reads as numbers."""
    source = "standard input" if path == STANDARD_INPUT else str(path)
    with _reported(source, options):
        suffix = Path(path).suffix.lower()
        if suffix in _PARQUET:
            with Path(path).open("rb") as file, _through_reader("pyarrow"):
                import pandas

                table = replace(as_table(pandas.read_parquet(file)), source=source)
        elif suffix in _EXCEL:
            table = _read_sheet(path, options, verbatim)
        else:
            is_plain = path != STANDARD_INPUT and Path(path).is_file() and suffix not in _DECOMPRESSORS
            plain_file = Path(path).absolute() if is_plain and not options.encoding else None
            table = _read_text(_opener(path, options.encoding or "utf-8-sig"), source, options, verbatim, plain_file)
        if not len(table):
            raise Unreadable("it has no rows")
        return table


@contextmanager
def _reported(source: str, options: TableOptions) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise DataError(f"Cannot read {source}: {error}.") from error
    except UnicodeError as error:
        raise DataError(f"Cannot read {source}: {_not_text(options)}.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, csv.Error) as error:
        raise DataError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error


def _not_text(options: TableOptions) -> str:
    return (
        f"it is not text in {options.encoding or 'UTF-8'}. Name its encoding, as in --encoding cp1252 for Excel's "
        "CSV or --encoding utf-16 for its Unicode text"
    )


@contextmanager
def _through_reader(package: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Unreadable(f"its reader is not installed. Run `pip install {package}`") from error
    except (ValueError, KeyError, SyntaxError, NotImplementedError, zipfile.BadZipFile) as error:
        raise Unreadable(f"it is damaged, or not what its name says ({str(error).splitlines()[0]})") from error


def _opener(path: PathLike, encoding: str) -> Opener:
    """The text is read more than once, so that of a pipe is kept."""
    try:
        "".encode(encoding)
    except LookupError:
        raise OptionError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252, latin-1 or utf-16.") from None
    file = Path(path)
    piped = sys.stdin.buffer.read() if path == STANDARD_INPUT else None if file.is_file() else file.read_bytes()
    decompressed = _DECOMPRESSORS.get(file.suffix.lower())

    def opened() -> IO[str]:
        if decompressed:
            return io.TextIOWrapper(decompressed(file if piped is None else io.BytesIO(piped)), encoding)
        return file.open(encoding=encoding) if piped is None else io.TextIOWrapper(io.BytesIO(piped), encoding)

    return opened


def _read_sheet(path: PathLike, options: TableOptions, verbatim: Collection[str]) -> Table:
    """A sheet has titles and dirty cells as a CSV file has, so it is read as one."""
    import pandas

    package = {".xls": "xlrd", ".ods": "odfpy"}.get(Path(path).suffix.lower(), "openpyxl")
    with Path(path).open("rb") as file, _through_reader(package), pandas.ExcelFile(file) as book:
        names = [str(name) for name in book.sheet_names]
        if options.sheet not in (None, *names):
            raise Unreadable(f"it has no sheet {options.sheet!r}, only: {', '.join(names)}")
        frame = pandas.read_excel(book, options.sheet or names[0], header=None, dtype=object, keep_default_na=False)
    text = frame.replace(r"[\r\n]+", " ", regex=True).to_csv(header=False, index=False, sep="\t", lineterminator="\n")
    table = _read_text(partial(io.StringIO, text), str(path), replace(options, separator="\t"), verbatim)
    others = len(names) > 1 and options.sheet is None
    return replace(
        table, notes=(*[f"Read the sheet {names[0]!r}. Choose another with --sheet."] * others, *table.notes)
    )


def _head(file: IO[str], options: TableOptions) -> list[str]:
    lines, length = [], 0
    for line in islice(file, options.skip_rows, options.skip_rows + _HEAD_LINES):
        if "\0" in line:
            raise Unreadable(f"it holds a NUL character, so {_not_text(options)}")
        lines.append(line.rstrip("\n") + "\n")
        length += len(line)
        if length > _HEAD_CHARACTERS and len(lines) >= 5:
            break
    if lines and max(map(lines[-1].count, ",;\t|")) > MAX_COLUMNS:
        raise Unreadable(f"it has more than {MAX_COLUMNS:,} columns")
    return lines


@dataclass(frozen=True)
class _Rows:
    """The rows under the header, as the file has them. Only messages need this second, slower look."""

    opened: Opener
    layout: TextLayout

    def __iter__(self) -> Iterator[Record]:
        with self.opened() as file:
            yield from records(islice(file, self.layout.skipped, None), self.layout.separator, self.layout.skipped + 1)

    def place(self, row: int) -> str:
        return f"line {next(islice(self, row, None)).line}"


def _parsed(rows: _Rows, decimal: str, verbatim: list[int], plain_file: Path | None) -> Any:
    """`plain_file` is where the text lies uncompressed in UTF-8, if it does."""
    import pandas

    layout, width = rows.layout, len(rows.layout.names)
    # Between commas, decimal commas are quoted. Such cells stay text here, and are read later.
    as_text = range(width) if decimal == layout.separator else layout.text_columns + verbatim
    with rows.opened() as file, warnings.catch_warnings(action="ignore", category=pandas.errors.DtypeWarning):
        has_open_quote = [file.readline().count('"') % 2 for _ in range(layout.skipped)]
        # Given a name, pandas reads on several cores. But it skips rows, not lines, and stumbles over lone CRs.
        by_name = plain_file and not any(has_open_quote) and getattr(file, "newlines", None) in ("\n", "\r\n")
        try:
            return pandas.read_csv(
                plain_file if by_name else file,
                skiprows=layout.skipped if by_name else 0,
                compression=None,
                sep=r"\s+" if layout.separator == BLANKS else layout.separator,
                decimal="." if decimal == layout.separator else decimal,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(as_text, str),
                na_values={index: [""] if index in verbatim else sorted(cells.GAPS) for index in range(width)},
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
        except pandas.errors.ParserError as error:
            last = None
            for last in rows:
                if len(last.cells) > width:
                    raise Unreadable(too_many_cells(last, width)) from error
            raise Unreadable(f"a quote in the row at line {last and last.line} is never closed") from error


def _is_blank(column: Any, rows: Flags) -> Flags:
    """Which of these rows are empty in a column. The others come out false."""
    blank: Flags = rows & column.isna().to_numpy()
    if column.dtype.kind == "O":
        blank[rows] |= np.array([isinstance(cell, str) and not cell.strip() for cell in column[rows]], np.bool_)
    return blank


def _unwanted_rows(table: Table, rows: _Rows) -> tuple[Flags, list[str]]:
    """Find the empty rows, the comments and a last row of totals, and note what may surprise."""
    unwanted, notes, width = np.zeros(len(table), np.bool_), [], len(table.columns)
    last_named = max(index for index, name in enumerate(table.names) if name)
    suspect = _is_blank(table.columns[last_named], ~unwanted)
    short: list[Record] = []
    for row, record in enumerate(islice(rows, np.flatnonzero(suspect)[-1] + 1 if suspect.any() else 0)):
        if not suspect[row]:
            continue
        record = record._replace(cells=[cell.strip(" \t\n\x1a\xa0") for cell in record.cells])
        # In a table of one column, an empty line is the only way to write a gap.
        is_gap = width == 1 and not suspect[row:].all()
        unwanted[row] = (not record.filled and not is_gap) or (record.is_comment and len(record.cells) < width)
        if not unwanted[row] and len(record.cells) <= last_named:
            short.append(record)
    if short:
        more = f", and so do {len(short) - 1:,} more" if len(short) > 1 else ""
        notes.append(f"Line {short[0].line} ends after {len(short[0].cells)} cells{more}. The rest count as gaps.")

    kept, first = np.flatnonzero(~unwanted), table.columns[0]
    label = first.iloc[kept[-1]] if len(kept) > 2 else None
    if isinstance(label, str) and _SUMMARY.fullmatch(label.strip(" :")) and (first == label).sum() == 1:
        unwanted[kept[-1]] = True
        notes.append(f"The last row was skipped as a summary: it starts with {label!r}.")
    return unwanted, notes


def _read_text(
    opened: Opener, source: str, options: TableOptions, verbatim: Collection[str], plain_file: Path | None = None
) -> Table:
    with opened() as file:
        layout = find_layout(_head(file, options), options.skip_rows + 1, options.separator, options.header)
    rows, header = _Rows(opened, layout), Table(layout.names, [])
    as_written = [index for entry in verbatim for name in {entry, *entry.split(",")} for index in header.matches(name)]
    frame = _parsed(rows, options.decimal or layout.decimal or ".", as_written, plain_file)
    columns = [column for _, column in frame.items()]
    table = Table(layout.names, columns, source, rows.place, options.decimal, layout.decimal)

    unwanted, notes = _unwanted_rows(table, rows)
    present = [
        i for i, name in enumerate(layout.names) if name or not _is_blank(columns[i], ~unwanted)[~unwanted].all()
    ]
    names, columns = [layout.names[index] for index in present], [columns[index] for index in present]
    table = replace(table, names=names, columns=columns, notes=(*layout.notes, *notes))
    return table.take(np.flatnonzero(~unwanted)) if unwanted.any() else table
