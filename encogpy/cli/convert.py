"""`encogpy convert`."""

from encogpy.cli.arguments import Commands, Options, add_command, note, note_columns, require_separate
from encogpy.cli.inputs import add_column_list, add_table_options, holds_arrays, plain_numbers, read_table
from encogpy.cli.resuming import require_finished
from encogpy.errors import DataError, OptionError
from encogpy.formats.data import (
    DATA_SUFFIXES,
    WEIGHT_COLUMN,
    holds_a_data_set,
    load_data,
    require_data_destination,
    save_data,
)
from encogpy.formats.export.graph import PRECISIONS
from encogpy.formats.hdf5 import io as hdf5
from encogpy.formats.models import (
    MODEL_SUFFIXES,
    load_with_checkpoint,
    predictor_of,
    require_model_destination,
    save,
    suffix_of,
)
from encogpy.nn.dataset import Dataset
from encogpy.tables.encoding import row_weights
from encogpy.tables.table import listed
from encogpy.tabular.roles import indices_of


def add_commands(commands: Commands) -> None:
    """Add `convert`."""
    parser = add_command(commands, convert)
    parser.add_argument("source", metavar="IN", help="a model (.h5, .eg, .net), a data set, or a table of numbers")
    parser.add_argument(
        "output", metavar="OUT", help=".h5, .eg, .net, .onnx or .c; for data .h5, .npz, .egb, .data or .csv"
    )
    parser.add_argument("--precision", choices=PRECISIONS, help="default: float32 for ONNX, float64 for C")
    add_table_options(parser)
    columns = parser.add_argument_group("columns of a table")
    add_column_list(columns, "--target", "the targets; the other columns are the inputs")
    add_column_list(columns, "--ignore", "columns to leave out")
    columns.add_argument("--weight", metavar="COL", help=f"the weight of each row (default: {WEIGHT_COLUMN}, if there)")


def convert(options: Options) -> None:
    """Write a model or a data set in another format, which the suffix picks."""
    require_finished(options.source)
    source, wanted = suffix_of(options.source), suffix_of(options.output)
    is_model = source in MODEL_SUFFIXES and not (source in hdf5.SUFFIXES and holds_a_data_set(options.source))
    require_separate([options.output], [options.source], role="input")
    if wanted not in hdf5.SUFFIXES and wanted in (DATA_SUFFIXES if is_model else MODEL_SUFFIXES):
        has, names = ("a model", "a data set") if is_model else ("data", "a model")
        raise OptionError(f"{options.source} is taken for {has}, and {options.output} is named as {names}.")
    if (is_model or holds_arrays(options, options.source)) and (options.target or options.ignore or options.weight):
        raise OptionError(f"--target, --ignore and --weight are for tables, and {options.source} is none.")
    if is_model:
        _convert_model(options)
    elif options.precision:
        raise OptionError("--precision is for exporting a model, not for data.")
    else:
        require_data_destination(options.output)
        save_data(
            load_data(options.source) if holds_arrays(options, options.source) else _numbers(options), options.output
        )


def _convert_model(options: Options) -> None:
    require_model_destination(options.output)
    stored, checkpoint = load_with_checkpoint(options.source)
    model = predictor_of(stored, checkpoint)
    save(model, options.output, precision=options.precision)
    if checkpoint:
        note(f"{options.output} has the weights alone. The state of the training stays in {options.source}.")
    note_columns(model, options.output)


def _numbers(options: Options) -> Dataset:
    table = read_table(options, options.source, [])
    if not options.target:
        raise OptionError(f"Name the targets with --target. The columns of {table.source} are {listed(table.names)}.")
    targets = indices_of(table, options.target)
    weight = [table.find(options.weight)] if options.weight else table.matches(WEIGHT_COLUMN)[:1]
    others = {*targets, *weight, *indices_of(table, options.ignore)}
    inputs = [index for index, name in enumerate(table.names) if name and index not in others]
    if not inputs:
        raise DataError(f"No column of {table.source} is left for the inputs.")
    weights = row_weights(table, weight[0]) if weight else None
    return Dataset(plain_numbers(table, inputs), plain_numbers(table, targets), sample_weight=weights)
