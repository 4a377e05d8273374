"""`encogpy forecast`."""

import sys
from functools import partial

from encogpy.cli.arguments import Commands, Options, add_command, add_no_cache, require_separate
from encogpy.cli.flags import add_flag_group, given_flags
from encogpy.cli.inputs import add_table_options, table_options
from encogpy.cli.keeping import Destination
from encogpy.cli.outputs import is_parquet, require_results_destination, write_results
from encogpy.errors import ModelFileError, OptionError
from encogpy.forecasting import forecaster_file, report
from encogpy.forecasting.forecaster import Forecaster, fit_forecaster, forecast_columns, read_once, report_on
from encogpy.forecasting.inputs.reading import with_their_parts
from encogpy.forecasting.options import ForecastArguments
from encogpy.formats.models import require_model_destination
from encogpy.tables.frames import texts_of_times
from encogpy.tables.read.reader import load_table
from encogpy.tables.table import Table
from encogpy.tabular.insight.canvas import require_plottable
from encogpy.tabular.reporting.page import require_reportable


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, forecast)
    parser.add_argument("table", metavar="TABLE", help="the history, with a row for each time of each series")
    parser.add_argument("-o", "--output", metavar="OUT", help=".csv or .parquet (default: CSV on standard output)")
    parser.add_argument("--interval", type=float, metavar="LEVEL", help="add an interval, such as 0.9")
    parser.add_argument("--future", metavar="TABLE", help="the known columns, for the steps to forecast")
    parser.add_argument("--plot", metavar="FILE", help="draw the history, the backtest and the forecast")
    parser.add_argument("--report", metavar="FILE.html", help="write a report of the backtest and the forecast")
    parser.add_argument("--save", metavar="MODEL", help="keep the forecaster, as .h5")
    parser.add_argument("--model", metavar="MODEL", help="use a saved forecaster, with no new fit")
    parser.add_argument("-q", "--quiet", action="store_true", help="report only the backtest")
    add_no_cache(parser)
    add_flag_group(parser, "the forecaster", ForecastArguments)
    add_table_options(parser)


def forecast(options: Options) -> None:
    """Forecast a time series, and report a backtest."""
    require_separate([options.output, options.plot, options.save, options.report], [options.table, options.future])
    require_results_destination(options.output)
    require_plottable(options.plot)
    require_reportable(options.report)
    forecaster, history = (
        _fit_and_save(options) if options.model is None else (_load_forecaster(options), options.table)
    )
    reading, absent, future = (
        table_options(options),
        given_flags(options, ForecastArguments).get("absent"),
        options.future,
    )
    if options.report is not None:
        history = read_once(forecaster, history, "the history", reading)
        future = read_once(forecaster, future, "the future", reading)
    columns = forecast_columns(
        forecaster, history, future, interval=options.interval, plot=options.plot, absent=absent, reading=reading
    )
    if not is_parquet(options.output):
        columns = [(name, texts_of_times(values)) for name, values in columns]
    write_results(options.output, [], columns, suffix="")
    if options.report is not None:
        report_on(forecaster, options.report, history, future, reading, absent)


def _load_forecaster(options: Options) -> Forecaster:
    if given_flags(options, ForecastArguments).keys() - {"device", "absent"} or options.save is not None:
        raise OptionError("A saved forecaster knows its columns and its horizon. Leave those options out, or --model.")
    if (forecaster := forecaster_file.read(options.model)) is None:
        raise ModelFileError(f"{options.model} holds no forecaster. Make one with `encogpy forecast --save`.")
    return forecaster


def _fit_and_save(options: Options) -> tuple[Forecaster, Table]:
    if options.target is None:
        raise OptionError("Name the column to forecast with --target, or a saved forecaster with --model.")
    if options.save is not None:
        forecaster_file.require_suffix(options.save)
        require_model_destination(options.save)
    keywords = given_flags(options, ForecastArguments)
    table = load_table(options.table, table_options(options), with_their_parts(keywords.get("series", ())))
    forecaster = fit_forecaster(table, verbose=not options.quiet, **keywords)
    if options.quiet:
        print(report.scores_text(forecaster.scores), file=sys.stderr)
    if options.save is not None:
        Destination(options.save).save(partial(forecaster_file.write, forecaster=forecaster))
    return forecaster, table
