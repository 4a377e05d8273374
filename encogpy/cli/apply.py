"""`encogpy predict` and `encogpy evaluate`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from encogpy.cli.shared import Commands, Options, add_command, add_model_and_data
from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.formats.data import load_data, load_inputs
from encogpy.formats.models import load, load_with_checkpoint
from encogpy.model.arrays import Floats, row_blocks
from encogpy.model.losses import LOSS_NAMES, as_loss
from encogpy.model.network import FlatNetwork
from encogpy.training import prediction
from encogpy.training.scores import score

# Up to this many multiplications, NumPy has finished before a kernel would be compiled.
_HOST_WORK = 10**10


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, predict)
    add_model_and_data(parser)
    parser.add_argument("-o", "--output", metavar="OUT.csv", help="default: standard output")

    parser = add_command(commands, evaluate)
    add_model_and_data(parser)
    parser.add_argument("--loss", choices=LOSS_NAMES, help="default: the one that the model was trained with")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _device(options: Options, net: FlatNetwork, rows: int) -> str:
    small = options.device == options.engine == "auto" and rows * net.weights.size <= _HOST_WORK
    return "numpy" if small else str(options.device)


def predict(options: Options) -> None:
    """Write a network's outputs as CSV, one row for each row of x."""
    net, x = load(options.model), load_inputs(options.data)
    if options.output is not None:
        if Path(options.output).suffix.lower() != ".csv":
            raise OptionError(f"Predictions are written as CSV, so {options.output} must end in .csv.")
        require_writable(options.output, DataError)
    outputs = prediction.predict(net, x, _device(options, net, x.size // net.sizes[0]), engine=options.engine)
    if options.output is None:
        sys.stdout.writelines(_csv(outputs))
    else:
        with replacing(options.output, DataError) as file:
            file.writelines(block.encode() for block in _csv(outputs))


def _csv(outputs: Floats) -> Iterator[str]:
    columns = outputs.shape[1]
    yield ("y" if columns == 1 else ",".join(f"y{index}" for index in range(columns))) + "\n"
    for rows in row_blocks(0, len(outputs), 8 * columns):
        yield "".join(",".join(map(repr, row)) + "\n" for row in outputs[rows].tolist())


def evaluate(options: Options) -> None:
    """Print a network's loss on a data set, and a classifier's accuracy."""
    (net, checkpoint), data = load_with_checkpoint(options.model), load_data(options.data)
    loss = as_loss(options.loss or (checkpoint.recipe.loss if checkpoint else None), net.activations[-1])
    scores = score(net, data, loss, _device(options, net, len(data)), options.engine)
    shown = {name: value for name, value in asdict(scores).items() if value is not None}
    if options.json:
        print(json.dumps(shown))
    else:
        for name, value in shown.items():
            print(f"{name}: {value:.6g}" if isinstance(value, float) else f"{name}: {value}")
