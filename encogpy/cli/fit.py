"""`encogpy fit`."""

import argparse
import json
from dataclasses import asdict
from functools import partial

from encogpy.cli.inputs import add_column_list, add_table_options, table_options
from encogpy.cli.recipe import PLAIN_OPTIONS, add_training_options, chosen_method, given
from encogpy.cli.shared import (
    Commands,
    Options,
    add_command,
    add_device,
    kept_if_refused,
    note_columns,
    require_not_an_input,
)
from encogpy.formats.models import LEGACY_SUFFIXES, require_model_destination, save, suffix_of
from encogpy.model.activations import NAMES
from encogpy.tabular import fitting, report
from encogpy.tabular.problem import TASKS
from encogpy.tabular.splits import SPLITS

_PASSED_ON = (
    *("task", "ignore", "categorical", "numeric", "weight", "balanced", "validation", "split", "group", "time"),
    *("hidden", "activation", "ensemble", "restarts", "iterations", "patience", "target_loss", "loss"),
    *("device", "engine", "plot", *PLAIN_OPTIONS),
)


def _sizes(text: str) -> list[int]:
    try:
        return [] if text in ("", "0", "none") else [int(size) for size in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of sizes, such as 32,16") from None


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, fit)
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
    add_device(parser)

    columns = parser.add_argument_group("columns", "What is not given is decided from the values, and printed.")
    columns.add_argument("--task", choices=TASKS, help="default: classification for labels and for codes such as 0/1")
    add_column_list(columns, "--ignore", "columns to leave out")
    add_column_list(columns, "--categorical", "columns to take as labels")
    add_column_list(columns, "--numeric", "columns to take as numbers, even if they look like identifiers")
    columns.add_argument("--weight", metavar="COL", help="the weight of each row")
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
    require_model_destination(options.output)
    require_not_an_input(options.output, options.table, options.validation)
    if suffix_of(options.output) in LEGACY_SUFFIXES and options.ensemble is None:
        options.ensemble = 1
    model = fitting.fit(
        options.table,
        options.target,
        method=chosen_method(options, None),
        verbose=not options.quiet,
        **given(options, _PASSED_ON),
        **asdict(table_options(options)),
    )
    with kept_if_refused(options.output, partial(save, model)):
        save(model, options.output)
    note_columns(model, options.output)
    assert model.scores is not None
    print(json.dumps(model.scores) if options.json else report.scores_text(model.scores))
