"""`encogpy explain`."""

from argparse import Namespace

from encogpy.cli.arguments import Commands, Options, add_command, add_model_and_data, require_separate
from encogpy.cli.inputs import add_plain_columns, inputs_and_table, note_rows_outside
from encogpy.cli.outputs import add_results_output, kept_columns, require_results_destination, write_results
from encogpy.cli.resuming import require_finished
from encogpy.errors import OptionError
from encogpy.formats.models import load
from encogpy.nn.predictor import exposures_of
from encogpy.tabular.insight import questions


def add_commands(commands: Commands) -> None:
    """Add `explain`."""
    parser = add_command(commands, explain)
    add_model_and_data(parser, with_engine=False)
    add_results_output(parser)
    parser.add_argument("--of", metavar="NAME", help="the target or the class, if there are several")
    parser.add_argument("--background", metavar="DATA", help="rows to compare with (default: those that fit stored)")
    parser.add_argument("--dependence", metavar="COL", help="write the mean prediction along this column instead")
    parser.add_argument("--plot", metavar="FILE", help="draw the result too")
    add_plain_columns(parser, with_target=False)
    parser.set_defaults(target=[])


def explain(options: Options) -> None:
    """Write what each column adds to each row's prediction."""
    require_finished(options.model)
    model = load(options.model)
    require_results_destination(options.output)
    require_separate([options.output, options.plot], [options.data, options.background])
    x, table = inputs_and_table(model, options)
    if options.dependence is not None:
        if options.of or options.background or options.keep:
            raise OptionError("--dependence has a row for each of its values. Leave --of, --background and --keep out.")
        columns = questions.dependence_columns(model, x, table, options.dependence, None, options.device, options.plot)
        write_results(options.output, [], columns, "")
        return
    note_rows_outside(model, x, table)
    kept = kept_columns(table, options.keep)
    background = None
    if options.background is not None:
        others, their_table = inputs_and_table(
            model, Namespace(**vars(options) | {"data": options.background, "keep": []})
        )
        background = questions.EncodedRows(others, exposures_of(model, their_table))
    rows = questions.EncodedRows(x, exposures_of(model, table))
    columns = questions.explanation_columns(model, rows, options.of, background, options.device, options.plot)
    write_results(options.output, kept, columns, "_effect")
