"""A command's rows of results, as CSV or Parquet."""

import importlib.util
import sys
from typing import Any, TypeAlias

from numpy.typing import NDArray

from encogpy.cli.arguments import Parser
from encogpy.cli.inputs import add_column_list
from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.formats.csv_writer import csv_blocks
from encogpy.formats.models import suffix_of
from encogpy.tables.frames import write_parquet
from encogpy.tables.table import Table
from encogpy.tabular.roles import indices_of

Columns: TypeAlias = list[tuple[str, NDArray[Any]]]

_PARQUET = ".parquet"


def add_results_output(parser: Parser) -> None:
    """Add the flags -o and --keep."""
    parser.add_argument("-o", "--output", metavar="OUT", help=".csv or .parquet (default: CSV on standard output)")
    add_column_list(parser, "--keep", "columns to copy to the output")


def require_results_destination(path: str | None) -> None:
    """Refuse a path that cannot take the results, before the work is done. None is standard output."""
    if path is None:
        return
    if suffix_of(path) not in (".csv", _PARQUET):
        raise OptionError(f"Results are written as CSV or Parquet, so {path} must end in .csv or {_PARQUET}.")
    if is_parquet(path) and importlib.util.find_spec("pyarrow") is None:
        raise OptionError("Writing Parquet needs pyarrow. Run `pip install pyarrow`.")
    require_writable(path, DataError)


def is_parquet(path: str | None) -> bool:
    """Whether results go to a file whose columns have types."""
    return path is not None and suffix_of(path) == _PARQUET


def kept_columns(table: Table | None, names: list[str]) -> Columns:
    """The columns that --keep names, as they were written."""
    if not table:
        return []
    return [(table.names[index], table.as_written(index)) for index in indices_of(table, names)]


def write_results(path: str | None, first: Columns, rest: Columns, suffix: str) -> None:
    """Write the columns, with no path to standard output. A name of the `rest` that is taken gets the suffix."""
    taken = {name for name, _ in first}
    names = [name for name, _ in first]
    names += [name + suffix if name in taken else name for name, _ in rest]
    if path and is_parquet(path):
        with replacing(path, DataError) as file:
            write_parquet(file, names, [values for _, values in (*first, *rest)])
        return
    for_terminal = path is None and sys.stdout.isatty()
    blocks = csv_blocks(names, [values for _, values in (*first, *rest)], for_terminal=for_terminal)
    if path is None:
        sys.stdout.buffer.writelines(blocks)
    else:
        with replacing(path, DataError) as file:
            file.writelines(blocks)
