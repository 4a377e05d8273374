"""A command's rows of results, as CSV."""

import sys
from typing import Any, TypeAlias

from numpy.typing import NDArray

from encogpy.cli.arguments import Parser
from encogpy.cli.inputs import add_column_list
from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.formats.csv_writer import csv_blocks
from encogpy.formats.models import suffix_of
from encogpy.tables.table import Table
from encogpy.tabular.roles import indices_of

Columns: TypeAlias = list[tuple[str, NDArray[Any]]]


def add_csv_output(parser: Parser) -> None:
    """Add the flags -o and --keep."""
    parser.add_argument("-o", "--output", metavar="OUT.csv", help="default: standard output")
    add_column_list(parser, "--keep", "columns to copy to the output")


def require_csv_destination(path: str | None) -> None:
    """Refuse a path that cannot take the results, before the work is done. None is standard output."""
    if path is None:
        return
    if suffix_of(path) != ".csv":
        raise OptionError(f"Results are written as CSV, so {path} must end in .csv.")
    require_writable(path, DataError)


def kept_columns(table: Table | None, names: list[str]) -> Columns:
    """The columns that --keep names, as they were written."""
    if not table:
        return []
    return [(table.names[index], table.as_written(index)) for index in indices_of(table, names)]


def write_csv(path: str | None, first: Columns, rest: Columns, suffix: str) -> None:
    """Write the columns, with no path to standard output. A name of the `rest` that is taken gets the suffix."""
    taken = {name for name, _ in first}
    names = [name for name, _ in first]
    names += [name + suffix if name in taken else name for name, _ in rest]
    for_terminal = path is None and sys.stdout.isatty()
    blocks = csv_blocks(names, [values for _, values in (*first, *rest)], for_terminal=for_terminal)
    if path is None:
        sys.stdout.buffer.writelines(blocks)
    else:
        with replacing(path, DataError) as file:
            file.writelines(blocks)
