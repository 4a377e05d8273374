"""`encogpy fit` and `encogpy refit`."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from encogpy._version import __version__
from encogpy.cli.arguments import (
    Commands,
    Options,
    Parser,
    add_command,
    add_device,
    add_long_run,
    note,
    note_columns,
    require_separate,
)
from encogpy.cli.flags import add_flag_group, add_flags, given_flags
from encogpy.cli.inputs import add_table_options, table_options
from encogpy.cli.keeping import Destination, new_name_beside, unfinished_beside
from encogpy.cli.resuming import note_how_to_go_on, require_finished
from encogpy.cli.training_options import add_method_settings, chosen_method, chosen_tweedie, given
from encogpy.errors import DataError, ModelFileError, OptionError
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.formats.models import (
    LEGACY_SUFFIXES,
    load,
    load_with_checkpoint,
    require_model_destination,
    save,
    suffix_of,
)
from encogpy.methods.options import TrainingOptions
from encogpy.nn.ensemble import Model, members_of
from encogpy.tables.read.options import TableOptions
from encogpy.tabular import report, retraining
from encogpy.tabular.arguments import CallOptions, FitArguments
from encogpy.tabular.default_effort import settle_settings
from encogpy.tabular.fitting import fit_table
from encogpy.tabular.insight.canvas import require_plottable
from encogpy.tabular.learning.checkpoints import Checkpoints, EncodedOtherwiseError, FitRecord, record_in
from encogpy.tabular.learning.commentary import say_nothing
from encogpy.tabular.model import TableModel
from encogpy.tabular.options import GROUPS
from encogpy.tabular.records import keywords_in, options_in, recorded
from encogpy.tabular.settings import FitSettings
from encogpy.training.options import Placement


def add_commands(commands: Commands) -> None:
    _add_options(add_command(commands, fit))

    parser = add_command(commands, refit)
    parser.add_argument("model", metavar="MODEL", help="a model that fit has made")
    parser.add_argument("table", metavar="TABLE", help="with all the columns that it uses")
    parser.add_argument("-o", "--output", metavar="NEW", required=True, help="where to save the new model")
    _add_reporting(parser)
    add_device(parser)
    add_table_options(parser)


def _add_reporting(parser: Parser) -> None:
    add_flags(parser, CallOptions)
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only the scores")


def _add_options(parser: Parser) -> None:
    parser.add_argument(
        "table", metavar="TABLE", help="CSV, Excel, Parquet and others, a file of arrays, or - for standard input"
    )
    parser.add_argument(
        "-o", "--output", metavar="MODEL", required=True, help="where to save it: .h5, or as `convert` can"
    )
    _add_reporting(parser)
    add_long_run(parser)
    add_device(parser)
    groups = {heading: add_flag_group(parser, heading, options) for heading, options in GROUPS.items()}
    add_method_settings(groups["training"])
    add_table_options(parser)


def fit(options: Options) -> None:
    """Make a new model from a table, and score it on held-out rows."""
    record = _record_of(options)
    _require_destinations(options)
    for path, resumed in _interrupted_alike(options, record):
        note(f"going on with the same fit, which was interrupted, from {path}")
        try:
            _fit(options, record, Destination(options.output, path), resumed)
        except DataError:
            note(f"{path} does not suit this table, and is left as it is")
        else:
            return
    _fit(options, record, Destination(options.output, new_name_beside(options.output)))


def _require_destinations(options: Options) -> None:
    require_separate([options.output, options.plot, options.report], [options.table, options.validation])
    require_model_destination(options.output)
    require_plottable(options.plot)


def _interrupted_alike(options: Options, record: FitRecord) -> Iterator[tuple[str, tuple[Model, Checkpoint]]]:
    """The unfinished fits for this output that have the same settings, so that a job that is run again goes on."""
    # A pipe cannot be read a second time, as it must be if its rows turn out to be others.
    if not all(Path(table).is_file() for table in (options.table, options.validation) if table):
        return
    for path in unfinished_beside(options.output):
        try:
            model, checkpoint = load_with_checkpoint(path)
        except ModelFileError:
            continue
        if checkpoint and record_in(checkpoint) == json.loads(json.dumps(record)):
            yield path, (model, checkpoint)


def _record_of(options: Options) -> FitRecord:
    """The settings as a checkpoint stores them. They name no file and no device."""
    record = given_flags(options, FitSettings, TableOptions)
    methods = ("irprop+",) if options.effort == "quick" else ("adam", "irprop+")
    if method := chosen_method(options, None, methods):
        record["method"] = recorded(method)
    if tweedie := chosen_tweedie(options):
        record["loss"] = recorded(tweedie)
    record |= _suit_to_output(options, keywords_in(record))
    return record | {"validation": options.validation is not None, "json": options.json, "release": __version__}


def _suit_to_output(options: Options, request: dict[str, Any]) -> dict[str, Any]:
    """The effort that a request comes to, and whatever else the output's format needs."""
    is_legacy = suffix_of(options.output) in LEGACY_SUFFIXES
    if is_legacy and request.get("transform") == "log":
        raise OptionError(f"{options.output} cannot hold the logarithm of --transform log. Save it as .h5.")
    settings = settle_settings(
        request | given_flags(options, Placement),
        say_nothing if options.quiet else note,
        plain_output=options.output if is_legacy else "",
    )
    return {"effort": settings.effort} | ({"ensemble": settings.ensemble or 1} if is_legacy else {})


def resume_fit(options: Options, destination: Destination, model: Model, checkpoint: Checkpoint) -> None:
    """Finish a fit with its stored settings."""
    changed = given_flags(options, TrainingOptions) | given(options, ("quantiles", "power", "target_loss", "patience"))
    if changed or chosen_method(options, None) or options.mpi:
        raise OptionError(
            f"{options.model} is an unfinished `encogpy fit`, which goes on in one process with its own options. "
            "Leave the others out, or add --restart to train all its networks as they are."
        )
    record = record_in(checkpoint)
    is_of_this_release = record.get("release") == __version__
    try:
        settings = options_in(record, FitSettings)
        if (settings.ensemble or 1) * (settings.restarts if settings.effort == "quick" else 1) > len(members_of(model)):
            raise ValueError
    except (KeyError, TypeError, ValueError):
        raise ModelFileError(f"Cannot read {options.model}: its options for `encogpy fit` are damaged.") from None
    if record.get("validation") and not options.validation:
        raise OptionError(f"{options.model} is an unfinished `encogpy fit`. Give --validation as before.")
    options.table, options.output, options.plot, options.report = options.data, destination.output, None, None
    _require_destinations(options)
    if options.checkpoint_every is None:
        options.checkpoint_every = checkpoint.stopping.checkpoint_every
    try:
        _fit(options, record, destination, (model, checkpoint), options.iterations)
    except EncodedOtherwiseError:
        if is_of_this_release:
            raise
        note("another release began this fit, and had other columns, folds or recipes. It starts again")
        _fit(options, record | {"release": __version__}, destination)


def _fit(
    options: Options,
    record: FitRecord,
    destination: Destination,
    resumed: tuple[Model, Checkpoint] | None = None,
    further: int | None = None,
) -> None:
    on_saved = partial(note_how_to_go_on, options, destination, options.table, with_reading=False)
    checkpoints = Checkpoints(destination.checkpoint, options.checkpoint_every, record, on_saved, resumed, further)
    stored = options_in(record, FitSettings).keywords() | options_in(record, TableOptions).keywords()
    keywords = stored | given_flags(options, Placement, CallOptions)
    model = fit_table(FitArguments(options.table, verbose=not options.quiet, **keywords), checkpoints)
    _save_and_report(model, destination, as_json=bool(record.get("json")))


def refit(options: Options) -> None:
    """Make a new model from a table, by the settings and the column roles of an earlier one."""
    require_finished(options.model)
    _require_destinations(options)
    defaults = TableOptions().keywords()
    reading = {name: value for name, value in table_options(options).keywords().items() if value != defaults[name]}
    earlier = load(options.model)
    keywords = reading | given_flags(options, CallOptions, Placement)
    # No flag of this command could override the stored size of the ensemble.
    keywords |= _suit_to_output(options, retraining.stored_request(earlier) | {"ensemble": None})
    model = retraining.refit(earlier, options.table, verbose=not options.quiet, **keywords)
    _save_and_report(model, Destination(options.output), as_json=options.json)


def _save_and_report(model: Model, destination: Destination, *, as_json: bool) -> None:
    destination.save(partial(save, model))
    note_columns(model, destination.output)
    scores = TableModel(model).scores
    assert scores is not None
    print(json.dumps(scores) if as_json else report.scores_text(scores))
