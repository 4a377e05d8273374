"""`encogpy predict` and `encogpy evaluate`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np

from encogpy.cli.shared import Commands, Options, add_command, add_model_and_data
from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.formats.data import load_data, load_inputs
from encogpy.formats.models import load, load_with_checkpoint
from encogpy.model.arrays import Floats, row_blocks
from encogpy.model.ensemble import Ensemble, Model, members_of
from encogpy.model.losses import LOSS_NAMES, as_loss
from encogpy.training.prediction import predict_with_spread
from encogpy.training.scores import score

# Up to this many multiplications, NumPy has finished before a kernel would be compiled.
_HOST_WORK = 10**10


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, predict)
    add_model_and_data(parser)
    parser.add_argument("-o", "--output", metavar="OUT.csv", help="default: standard output")
    parser.add_argument("--spread", action="store_true", help="add the deviation between an ensemble's members")

    parser = add_command(commands, evaluate)
    add_model_and_data(parser)
    parser.add_argument("--loss", choices=LOSS_NAMES, help="default: the one that the model was trained with")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _device(options: Options, model: Model, rows: int) -> str:
    work = rows * sum(net.weights.size for net in members_of(model))
    small = options.device == options.engine == "auto" and work <= _HOST_WORK
    return "numpy" if small else str(options.device)


def predict(options: Options) -> None:
    """Write a network's outputs as CSV, one row for each row of x."""
    net, x = load(options.model), load_inputs(options.data)
    if options.spread and not isinstance(net, Ensemble):
        raise OptionError(f"--spread needs an ensemble, and {options.model} holds one network.")
    if options.output is not None:
        if Path(options.output).suffix.lower() != ".csv":
            raise OptionError(f"Predictions are written as CSV, so {options.output} must end in .csv.")
        require_writable(options.output, DataError)
    device = _device(options, net, x.size // net.sizes[0])
    outputs, spread = predict_with_spread(net, x, device, "float32", options.engine, options.spread)
    names = ["y"] if net.sizes[-1] == 1 else [f"y{index}" for index in range(net.sizes[-1])]
    if options.spread:
        names, outputs = [*names, *(f"{name}_spread" for name in names)], np.hstack([outputs, spread])
    if options.output is None:
        sys.stdout.writelines(_csv(names, outputs))
    else:
        with replacing(options.output, DataError) as file:
            file.writelines(block.encode() for block in _csv(names, outputs))


def _csv(names: list[str], outputs: Floats) -> Iterator[str]:
    yield ",".join(names) + "\n"
    for rows in row_blocks(0, len(outputs), 8 * len(names)):
        yield "".join(",".join(map(repr, row)) + "\n" for row in outputs[rows].tolist())


def evaluate(options: Options) -> None:
    """Print a network's loss on a data set, and a classifier's accuracy."""
    net, checkpoint, data = load(options.model), load_with_checkpoint(options.model)[1], load_data(options.data)
    loss = as_loss(options.loss or (checkpoint.recipe.loss if checkpoint else None), net.activations[-1])
    scores = score(net, data, loss, _device(options, net, len(data)), options.engine)
    shown = {name: value for name, value in asdict(scores).items() if value is not None}
    if options.json:
        print(json.dumps(shown))
    else:
        for name, value in shown.items():
            print(f"{name}: {value:.6g}" if isinstance(value, float) else f"{name}: {value}")
