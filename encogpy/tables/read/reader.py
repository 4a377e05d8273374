"""From a file's name to a table, by the reader that its suffix calls for."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from encogpy.errors import DataError, warn
from encogpy.nn.ensemble import Model
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.tables import cells
from encogpy.tables.encoding import encoding_of
from encogpy.tables.read import containers, limits
from encogpy.tables.read.delimited import not_text, read_delimited
from encogpy.tables.read.options import TableOptions
from encogpy.tables.read.text_source import UNPACKERS, Content, TextSource
from encogpy.tables.read.workbooks import WORKBOOKS, read_sheet
from encogpy.tables.schema import Schema
from encogpy.tables.table import FRACTION, Table, as_table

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
) -> Any:
    """Return a file as a DataFrame, read as the commands read it. A column with a dirty cell stays text.

    With a `model` from `fit`, its columns are read as they were in training: labels keep their spelling, and numbers
    their decimal mark and their unit.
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
    table = schema.applied(table, encoding_of_model.inputs if encoding_of_model else ())
    labelled, columns = {index for name in schema.labels for index in table.matches(name)}, {}
    for index, column in enumerate(table.columns):
        reading = table.reading(index) if table.kind(index) == "O" and index not in labelled else None
        is_numeric = reading and not reading.dirty.any() and reading.symbol != cells.CLOCK
        columns[index] = reading.values if reading and is_numeric else pandas.Series(column).reset_index(drop=True)
    return pandas.DataFrame(columns).set_axis(table.names, axis=1)


def schema_of(model: Model | None) -> Schema:
    encoding = None if model is None else encoding_of(model)
    return encoding.schema if encoding and encoding.matches_by_name else Schema()


def load_table(
    path: PathLike, options: TableOptions, verbatim: Collection[str] = (), schema: Schema | None = None
) -> Table:
    """The columns named in `verbatim`, and a schema's labels, keep their text even if it reads as numbers."""
    source, file, schema = "standard input" if path == STANDARD_INPUT else str(path), Path(path), schema or Schema()
    is_packed = file.suffix.lower() in UNPACKERS
    suffix = Path(file.stem if is_packed else file.name).suffix.lower()
    with _reported(source, options):
        kind = containers.FORMATS.get(suffix)
        if suffix in containers.REFUSED:
            raise Unreadable(f"it is {containers.REFUSED[suffix]}. Save the table as CSV or Parquet")
        if is_packed and (suffix in WORKBOOKS or (kind and not kind.is_text)):
            raise Unreadable(f"it holds a {suffix} file. Unpack that first")
        origin = None if path == STANDARD_INPUT else file
        if kind:
            with (
                nullcontext(TextSource(origin, options.encoding, Content.VALUES))
                if kind.is_text
                else file.open("rb") as opened
            ):
                table = replace(as_table(containers.read_frame(kind, opened)), source=source)
        elif suffix in WORKBOOKS:
            table = _read_sheet(file, options, verbatim, schema)
        else:
            table = read_delimited(TextSource(origin, options.encoding), source, options, verbatim, schema)
        if not len(table):
            raise Unreadable("it has no rows")
    return with_options(table, options)


def with_options(table: Table, options: TableOptions) -> Table:
    """Those that apply to any table, in a file or not."""
    return replace(table, decimal=options.decimal, gaps=options.gaps, is_literal=options.as_written)


@contextmanager
def _reported(source: str, options: TableOptions) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise DataError(f"Cannot read {source}: {error}.") from error
    except MemoryError as error:
        raise DataError(f"Cannot read {source}: {limits.beyond_memory()}.") from error
    except UnicodeError as error:
        raise DataError(f"Cannot read {source}: {not_text(options)}.") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, csv.Error) as error:
        raise DataError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error


def _read_sheet(path: Path, options: TableOptions, verbatim: Collection[str], schema: Schema) -> Table:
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
