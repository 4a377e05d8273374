"""A command's DATA, which is a table or a file of arrays, as the model needs it."""

import argparse

import numpy as np

from encogpy.cli.arguments import Options, Parser, note
from encogpy.cli.flags import add_flag_group, given_flags
from encogpy.errors import DataError, OptionError
from encogpy.formats.data import is_data_file, load_inputs, load_share
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model
from encogpy.nn.predictor import check_encoded, encode_inputs
from encogpy.support.arrays import Floats
from encogpy.tables.encoding import encoding_of
from encogpy.tables.read.options import TableOptions
from encogpy.tables.read.reader import load_table, schema_of
from encogpy.tables.table import Table, listed
from encogpy.tabular.options import ColumnRoles
from encogpy.tabular.roles import indices_of


def add_column_list(group: argparse._ActionsContainer, flag: str, help: str) -> None:
    """Add a flag that takes columns' names, and may be repeated."""
    group.add_argument(flag, action="append", default=[], metavar="COL[,COL]", help=help)


def add_table_options(parser: Parser) -> None:
    """Add the flags for reading a table."""
    add_flag_group(parser, "reading a table", TableOptions, with_defaults=True)


def add_column_roles(parser: Parser) -> None:
    """Add the flags that say how columns are used."""
    add_flag_group(parser, "columns", ColumnRoles, with_defaults=True)


def add_plain_columns(parser: Parser, *, with_target: bool) -> None:
    """Add the flags for reading a table, and for picking the columns of a network that has no encoding."""
    add_table_options(parser)
    group = parser.add_argument_group("columns", "A network that fit did not make takes a table's columns in order.")
    add_column_list(group, "--ignore", "columns that are not inputs")
    if with_target:
        add_column_list(group, "--target", "default: the last columns")


def table_options(options: Options) -> TableOptions:
    """How the flags say that a table is to be read."""
    return TableOptions(**given_flags(options, TableOptions))


def holds_arrays(options: Options, path: str) -> bool:
    """Whether a file is a data set, and not a table."""
    return is_data_file(path, table_options(options) != TableOptions())


def read_table(options: Options, path: str, verbatim: list[str], model: Model | None = None) -> Table:
    """Read a table as the model knows its columns, and print the reader's notes. `verbatim` ones stay text."""
    table = load_table(path, table_options(options), verbatim, schema_of(model))
    for text in table.notes:
        note(text)
    return table


def plain_numbers(table: Table, indices: list[int]) -> Floats:
    """Some columns as rows by numbers, none of which may be missing."""
    columns = [table.numbers(index) for index in indices]
    for index, values in zip(indices, columns, strict=True):
        if np.isnan(values).any():
            problem = "is a missing value, and only a model made by `encogpy fit` can impute one."
            raise table.fault(index, int(np.argmax(np.isnan(values))), problem)
    return np.column_stack(columns)


def _plain_inputs(table: Table, model: Model, others: list[int]) -> Floats:
    indices = [index for index, name in enumerate(table.names) if name and index not in others]
    if len(indices) != model.sizes[0]:
        raise DataError(
            f"The network has {model.sizes[0]} inputs, and {table.source} offers {len(indices)}: "
            f"{listed([table.names[index] for index in indices])}. Leave columns out with --ignore."
        )
    return plain_numbers(table, indices)


def examples_for(model: Model, options: Options, path: str) -> Dataset:
    """This rank's share. A table has to be read whole for that."""
    if holds_arrays(options, path):
        return load_share(path, options.ranks)
    data = _from_table(model, options, path)
    return data if options.ranks.size == 1 else data.take(np.arange(len(data))[options.ranks.share_of(len(data))])


def _from_table(model: Model, options: Options, path: str) -> Dataset:
    table = read_table(options, path, [], model)
    if (encoding := encoding_of(model)) and encoding.matches_by_name:
        if options.target and indices_of(table, options.target) != [*map(table.find, encoding.targets)]:
            raise OptionError(f"The model predicts {listed(encoding.targets)}. Leave --target out.")
        return encoding.dataset(table)
    ignored = indices_of(table, options.ignore)
    rest = [index for index, name in enumerate(table.names) if name and index not in ignored]
    targets = indices_of(table, options.target) or rest[min(model.sizes[0], len(rest) - 1) :]
    x = _plain_inputs(table, model, ignored + targets)
    y = plain_numbers(table, targets)
    return Dataset(x, y)


def note_rows_outside(model: Model, x: Floats, table: Table | None) -> None:
    """Say how many of the encoded rows leave the training range."""
    if model.encoding and (text := model.encoding.range_note(x, place=table.place if table else None)):
        note(text)


def inputs_and_table(model: Model, options: Options) -> tuple[Floats, Table | None]:
    """The encoded inputs of DATA, and their table if they came from one."""
    if holds_arrays(options, options.data):
        if options.keep:
            raise OptionError(f"--keep needs a table, and {options.data} holds arrays.")
        x, mark = load_inputs(options.data)
        if model.encoding is None or mark is None:
            return encode_inputs(model, x), None
        if mark != model.encoding.digest:
            raise DataError(f"{options.data} was encoded for another model.")
        return check_encoded(model, x), None
    table = read_table(options, options.data, options.keep, model)
    if (encoding := encoding_of(model)) and encoding.matches_by_name:
        return encode_inputs(model, table), table
    others = indices_of(table, options.ignore)
    if len(table.names) - len(others) > model.sizes[0]:
        others += indices_of(table, options.keep)
    return encode_inputs(model, _plain_inputs(table, model, others)), table
