"""`encogpy fit`."""

import argparse
import io
import json
from contextlib import redirect_stderr
from dataclasses import asdict
from functools import partial

from encogpy.cli.arguments import (
    Commands,
    Options,
    Parser,
    add_command,
    add_device,
    add_long_run,
    note_columns,
    require_not_an_input,
)
from encogpy.cli.inputs import add_column_list, add_column_roles, add_table_options, table_options
from encogpy.cli.resuming import hdf5_beside, kept_if_refused, note_how_to_go_on
from encogpy.cli.training_options import PLAIN_OPTIONS, add_training_options, chosen_method, given
from encogpy.errors import ModelFileError, OptionError
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.formats.models import LEGACY_SUFFIXES, require_model_destination, save, suffix_of
from encogpy.model.activations import NAMES
from encogpy.model.ensemble import Model, members_of
from encogpy.tabular import fit as fitting
from encogpy.tabular import report
from encogpy.tabular.problem import TASKS
from encogpy.tabular.recipe import Checkpoints
from encogpy.tabular.splits import SPLITS

_PASSED_ON = (
    *("task", "ignore", "categorical", "numeric", "weight", "balanced", "validation", "split", "group", "time"),
    *("hidden", "activation", "ensemble", "restarts", "iterations", "patience", "target_loss", "loss"),
    *("device", "engine", "memory_limit", "plot", *PLAIN_OPTIONS),
)


def _sizes(text: str) -> list[int]:
    try:
        return [] if text in ("", "0", "none") else [int(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of sizes, such as 32,16") from None


def add_commands(commands: Commands) -> None:
    _add_options(add_command(commands, fit))


def _add_options(parser: Parser) -> None:
    parser.add_argument(
        "table", metavar="TABLE", help="CSV, TSV, Excel, Parquet, a file of arrays, or - for standard input"
    )
    add_column_list(parser, "--target", "what to predict (default for a file of arrays: its y)")
    parser.add_argument(
        "-o", "--output", metavar="MODEL", required=True, help="where to save it: .h5, or as `convert` can"
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the learning curves and the held-out predictions")
    parser.add_argument("--json", action="store_true", help="print the scores as one JSON object")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only the scores")
    add_long_run(parser)
    add_device(parser)

    columns = add_column_roles(parser)
    columns.add_argument("--task", choices=TASKS, help="default: classification for labels and for codes such as 0/1")
    columns.add_argument("--balanced", action="store_true", help="let every class weigh the same in training")

    held_out = parser.add_argument_group("held-out rows", "They stop the training, and give the scores.")
    held_out.add_argument("--split", choices=SPLITS, help="default: random")
    held_out.add_argument("--group", metavar="COL", help="keep rows with the same value together")
    held_out.add_argument("--time", metavar="COL", help="default: the one column of dates, or else the rows' order")
    held_out.add_argument("--validation", metavar="TABLE", help="in place of a split")

    model = parser.add_argument_group("model")
    model.add_argument("--hidden", type=_sizes, metavar="N[,N]", help="the hidden layers, or 0 (default: 64,32)")
    model.add_argument("--activation", choices=NAMES, metavar="NAME", help="default: tanh")
    model.add_argument("--ensemble", type=int, metavar="N", help="networks to average (default: 5, or 2 if large)")
    model.add_argument("--restarts", type=int, metavar="N", help="keep the best of N starts for each network")
    model.add_argument("--iterations", type=int, metavar="N", help="the most (default: 1000, or 200 epochs if large)")
    model.add_argument("--patience", type=int, metavar="N", help="stop after N with no new best (default: 50, or 10)")
    model.add_argument("--target-loss", type=float, metavar="LOSS", help="stop at this training loss")
    description = "A large table, of 10,000 rows or more, gets adam on mini-batches. The L2 penalty is chosen for you."
    add_training_options(parser, description, "the folds and the starting weights (default: 0)")
    add_table_options(parser)


def fit(options: Options) -> None:
    """Make a new model from a table, and score it on held-out rows."""
    _fit(options, tuple(options.arguments[options.arguments.index("fit") + 1 :]))


def resume_fit(given_now: Options, output: str, model: Model, checkpoint: Checkpoint) -> None:
    """Finish a fit with its stored options. No file or device that they name is used."""
    changed = given(given_now, (*PLAIN_OPTIONS, "loss", "flat_spot", "target_loss", "patience"))
    if changed or chosen_method(given_now, None) or given_now.mpi:
        raise OptionError(
            f"{given_now.model} is an unfinished `encogpy fit`, which goes on in one process with its own options. "
            "Leave the others out, or add --restart to train all its networks as they are."
        )
    _add_options(parser := Parser(add_help=False, allow_abbrev=False))
    try:
        with redirect_stderr(io.StringIO()):
            options = parser.parse_args(checkpoint.origin)
        if (options.ensemble or 1) * (options.restarts or 1) > len(members_of(model)):
            raise SystemExit
    except SystemExit:
        raise ModelFileError(f"Cannot read {given_now.model}: its options for `encogpy fit` are damaged.") from None
    if options.validation and not given_now.validation:
        raise OptionError(f"{given_now.model} is an unfinished `encogpy fit`. Give --validation as before.")
    kept = ("validation", "device", "engine", "memory_limit", "quiet", "mpi", "ranks")
    vars(options).update({name: getattr(given_now, name) for name in kept} | given(given_now, ("checkpoint_every",)))
    options.table, options.output, options.plot = given_now.data, output, None
    _fit(options, checkpoint.origin, (model, checkpoint), given_now.iterations)


def _fit(
    options: Options,
    origin: tuple[str, ...],
    resumed: tuple[Model, Checkpoint] | None = None,
    further: int | None = None,
) -> None:
    state = hdf5_beside(options.output)
    require_model_destination(options.output)
    for path in (options.output, state):
        require_not_an_input(path, options.table, options.validation)
    on_saved = partial(note_how_to_go_on, options, options.table, options.output, with_reading=False)
    if suffix_of(options.output) in LEGACY_SUFFIXES and options.ensemble is None:
        options.ensemble = 1
    model = fitting.fit(
        options.table,
        options.target,
        method=chosen_method(options, None),
        verbose=not options.quiet,
        _checkpoints=Checkpoints(state, options.checkpoint_every, origin, on_saved, resumed, further),
        **given(options, _PASSED_ON),
        **asdict(table_options(options)),
    )
    with kept_if_refused(options.output, partial(save, model)):
        save(model, options.output)
    note_columns(model, options.output)
    assert model.scores is not None
    print(json.dumps(model.scores) if options.json else report.scores_text(model.scores))
