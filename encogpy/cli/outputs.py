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
    parser.add_argument("-o", "--output", metavar="OUT.csv", help="default: standard output")
    add_column_list(parser, "--keep", "columns to copy to the output")


def require_csv_destination(path: str | None) -> None:
    if path is None:
        return
    if suffix_of(path) != ".csv":
        raise OptionError(f"Results are written as CSV, so {path} must end in .csv.")
    require_writable(path, DataError)


def kept_columns(table: Table | None, names: list[str]) -> Columns:
    return [(table.names[index], table.as_written(index)) for index in indices_of(table, names)] if table else []


def write_csv(path: str | None, first: Columns, rest: Columns, suffix: str) -> None:
    """A name among the `rest` that is already taken gets the suffix. With no path, write to standard output."""
    taken = {name for name, _ in first}
    names = [*(name for name, _ in first), *(name + suffix * (name in taken) for name, _ in rest)]
    for_terminal = path is None and sys.stdout.isatty()
    blocks = csv_blocks(names, [values for _, values in (*first, *rest)], for_terminal=for_terminal)
    if path is None:
        sys.stdout.buffer.writelines(blocks)
    else:
        with replacing(path, DataError) as file:
            file.writelines(blocks)
