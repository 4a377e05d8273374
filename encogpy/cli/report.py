"""`encogpy report`."""

from encogpy.cli.arguments import Commands, Options, add_command, add_device, note, require_separate
from encogpy.cli.inputs import add_table_options, read_table, table_options
from encogpy.cli.resuming import require_finished
from encogpy.errors import OptionError
from encogpy.forecasting import forecaster_file
from encogpy.forecasting.forecaster import report_on
from encogpy.formats.models import load
from encogpy.tabular.reporting.page import require_reportable
from encogpy.tabular.reporting.table_report import write_table_report


def add_commands(commands: Commands) -> None:
    """Add `report`."""
    parser = add_command(commands, report)
    parser.add_argument("model", metavar="MODEL", help="a model that fit has made, or a forecaster")
    parser.add_argument("table", metavar="TABLE", nargs="?", help="rows to test on, or a forecaster's history")
    parser.add_argument("-o", "--output", metavar="OUT.html", default="report.html", help="default: report.html")
    parser.add_argument("--future", metavar="TABLE", help="a forecaster's known columns, for the steps to forecast")
    add_device(parser, with_engine=False)
    add_table_options(parser)


def report(options: Options) -> None:
    """Write one HTML file that says in plain words how good a model is, and what drives it."""
    require_separate([options.output], [options.table, options.future, options.model])
    require_reportable(options.output)
    if forecaster := forecaster_file.read(options.model):
        report_on(forecaster, options.output, options.table, options.future, table_options(options))
        return
    if options.future is not None:
        raise OptionError(f"--future is for a forecaster, and {options.model} holds a model of a table.")
    require_finished(options.model)
    model = load(options.model)
    table = None if options.table is None else read_table(options, options.table, [], model)
    write_table_report(model, options.output, table, options.device)
    if table is None:
        note("a saved model keeps no rows, so the report has only its scores. Give a TABLE, or use `fit --report`")
