"""From a file's name to a table, by the reader that its suffix calls for."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from encogpy.errors import DataError, warn
from encogpy.nn.ensemble import Model
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.tables import cells
from encogpy.tables.encoding import encoding_of
from encogpy.tables.in_memory import as_table
from encogpy.tables.read import containers, limits
from encogpy.tables.read.delimited import encoding_problem, read_delimited
from encogpy.tables.read.options import TableOptions
from encogpy.tables.read.text_source import UNPACKERS, Content, TextSource
from encogpy.tables.read.workbooks import WORKBOOKS, read_sheet
from encogpy.tables.schema import Schema
from encogpy.tables.table import FRACTION, Table

if TYPE_CHECKING:
    import pandas

STANDARD_INPUT = "-"


def read_table(
    path: PathLike,
    *,
    model: Model | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int = 0,
    header: bool = True,
    sheet: str | None = None,
    gaps: str | Iterable[str | float] | None = None,
    as_written: bool = False,
) -> "pandas.DataFrame":
    """Read a file as a DataFrame, as `fit` and the commands read it.

    Titles, comments, a row of units and a last row of totals are skipped, each with a warning. Numbers may have grouped
    thousands, a decimal comma, a currency or a percent sign. A column with a cell that is no number stays text.

    Parameters
    ----------
    path
        Delimited text, a workbook, or a Parquet, Feather, JSON, Stata or ARFF file. Text may be compressed with gzip,
        bzip2, xz or zip. "-" is standard input.
    model
        A model from `fit`. Its columns are then read as they were in training: labels keep their spelling, and numbers
        their decimal mark and their unit.
    separator
        Between cells: one character, "tab" or "space". By default it is found from the first lines.
    decimal
        The decimal mark, "." or ",". By default it is found from the numbers.
    encoding
        That of a text file, such as "cp1252" or "utf-16". The default is UTF-8.
    skip_rows
        How many lines to skip at the top.
    header
        Whether a row has the columns' names. If not, they are "1", "2", "3" and so on.
    sheet
        The sheet of a workbook. The default is the first that holds a table.
    gaps
        What counts as a missing value, beside an empty cell. The default is "NA", "?" and the like.
    as_written
        Whether to take the first row for the header and skip no row under it.

    Returns
    -------
    pandas.DataFrame
        The rows in the file's order, with NaN for missing values.

    Raises
    ------
    DataError
        If the file cannot be read, is beyond the limits, or can be read in two ways. The message names the line.
    OptionError
        If an option has no meaning.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "sales.csv")
    ...     _ = path.write_text("shop;paid\\nnorth;1.200,50\\nsouth;NA\\n")
    ...     read_table(path)
        shop    paid
    0  north  1200.5
    1  south     NaN
    """
    import pandas

    options = TableOptions(
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        skip_rows=skip_rows,
        header=header,
        sheet=sheet,
        gaps=gaps,
        as_written=as_written,
    )
    schema = schema_of(model)
    table = load_table(path, options, schema=schema)
    for note in table.notes:
        warn(note)
    encoding_of_model = None if model is None else encoding_of(model)
    table = schema.apply(table, encoding_of_model.inputs if encoding_of_model else ())
    labelled = {index for name in schema.labels for index in table.matches(name)}
    columns = {}
    for index, column in enumerate(table.columns):
        reading = table.reading(index) if table.kind(index) == "O" and index not in labelled else None
        is_numeric = reading and not reading.dirty.any() and reading.symbol != cells.CLOCK
        columns[index] = reading.values if reading and is_numeric else pandas.Series(column).reset_index(drop=True)
    return pandas.DataFrame(columns).set_axis(table.names, axis=1)


def schema_of(model: Model | None) -> Schema:
    """What a model knows of its columns. It is empty for no model, and for one that takes them by order."""
    encoding = None if model is None else encoding_of(model)
    return encoding.schema if encoding and encoding.matches_by_name else Schema()


def load_table(
    path: PathLike, options: TableOptions, verbatim: Collection[str] = (), schema: Schema | None = None
) -> Table:
    """Read a file as a `Table`, whose cells become numbers or labels only when they are asked for.

    Parameters
    ----------
    path
        The file, or "-" for standard input.
    options
        What the user has said about it.
    verbatim
        The names of columns that keep their text even if it reads as numbers.
    schema
        What a model knows of the columns. Its labels keep their text too.

    Returns
    -------
    Table
        With notes of what was skipped.

    Raises
    ------
    DataError
        If the file cannot be read, has no rows, or is beyond the limits.
    """
    file, schema = Path(path), schema or Schema()
    source = "standard input" if path == STANDARD_INPUT else str(path)
    is_packed = file.suffix.lower() in UNPACKERS
    suffix = Path(file.stem if is_packed else file.name).suffix.lower()
    with _report_faults(source, options):
        container = containers.FORMATS.get(suffix)
        if suffix in containers.REFUSED:
            raise Unreadable(f"it is {containers.REFUSED[suffix]}. Save the table as CSV or Parquet")
        if is_packed and (suffix in WORKBOOKS or (container and not container.is_text)):
            raise Unreadable(f"it holds a {suffix} file. Unpack that first")
        origin = None if path == STANDARD_INPUT else file
        if container and container.is_text:
            table = as_table(containers.read_frame(container, TextSource(origin, options.encoding, Content.VALUES)))
        elif container:
            with file.open("rb") as opened:
                table = as_table(containers.read_frame(container, opened))
        elif suffix in WORKBOOKS:
            table = _read_sheet(file, options, verbatim, schema)
        else:
            table = read_delimited(TextSource(origin, options.encoding), source, options, verbatim, schema)
        if not len(table):
            raise Unreadable("it has no rows")
    return with_options(replace(table, source=source), options)


def with_options(table: Table, options: TableOptions) -> Table:
    """The table with those of the options that apply to any table, in a file or not."""
    return replace(table, decimal=options.decimal, gaps=options.gaps, is_literal=options.as_written)


@contextmanager
def _report_faults(source: str, options: TableOptions) -> Iterator[None]:
    """Turn whatever goes wrong in reading into a DataError that names the source."""
    try:
        yield
    except Unreadable as error:
        raise DataError(f"Cannot read {source}: {error}.") from error
    except MemoryError as error:
        raise DataError(f"Cannot read {source}: {limits.beyond_memory()}.") from error
    except UnicodeError as error:
        raise DataError(f"Cannot read {source}: {encoding_problem(options)}.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error) as error:
        raise DataError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error


def _read_sheet(path: Path, options: TableOptions, verbatim: Collection[str], schema: Schema) -> Table:
    """Read a workbook's sheet as delimited text. Percentages stay fractions, unless the model learned them as shown."""

    def table_of(text: bytes) -> Table:
        return read_delimited(TextSource(text), str(path), replace(options, separator="\t"), verbatim, schema)

    # With no header, a column's place is its name.
    sheet = read_sheet(path, options.sheet, keep_empty_columns=not options.header)
    table = table_of(sheet.text)
    columns, units = list(table.columns), {}
    wanted = {index for name in schema.numbers if schema.has_percentages(name) for index in table.matches(name)}
    for index, shown in enumerate(table_of(sheet.as_shown).columns if sheet.as_shown else ()):
        if index in wanted:
            columns[index] = shown
        elif not shown.equals(columns[index]):
            units[table.names[index]] = FRACTION
    return replace(table, columns=columns, units=units, notes=(*sheet.notes, *table.notes))
