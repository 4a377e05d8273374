"""A saved model's loss and scores on rows that have their targets."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Job, Selection
from encogpy.engines.select import run_on
from encogpy.errors import DataError
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of, weights_of
from encogpy.nn.exposures import at_exposures, from_rates
from encogpy.nn.losses.cross_entropy import CrossEntropy
from encogpy.nn.losses.loss import Loss
from encogpy.nn.network import topology_of
from encogpy.nn.predictor import (
    chosen_threshold,
    continued_trend,
    decode_outputs,
    exposures_of,
    labels_of,
    positive_output,
    stacks_of,
)
from encogpy.nn.preprocessor import encoded_for
from encogpy.support.arrays import Floats, row_blocks
from encogpy.tables.encoding import encoding_of
from encogpy.tables.table import plain_names
from encogpy.tabular.insight.scores import Predictions
from encogpy.training.prediction import device_for, outputs_on, raw_outputs


def output_names(model: Model) -> list[str]:
    """The targets' names, or a classifier's labels."""
    if encoding := encoding_of(model):
        return list(encoding.target_columns[0].categories or encoding.targets)
    return plain_names("y", model.sizes[-1])


def column_names(model: Model) -> list[str]:
    """For a table of the outputs, in which a class's label follows the target's name."""
    names = output_names(model)
    encoding = encoding_of(model)
    return [f"{encoding.targets[0]}_{name}" for name in names] if encoding and encoding.classes is not None else names


def evaluate(model: Model, data: Dataset, loss: Loss, device: str, engine: str) -> tuple[float, Predictions]:
    """An ensemble's loss is that of its mean prediction."""
    data = encoded_for(model.encoding, data)
    topology = topology_of(members_of(model)[0])
    examples = Examples(data, topology, loss)
    where = device_for(model, len(data), device, engine)

    def measure_one(chosen: Engine[Any]) -> tuple[float, Floats]:
        outputs = outputs_on(stacks_of(model)[0], data.x, chosen)[0]
        # The kernel has the sums, and so stays exact where probabilities round to 0 or 1.
        chosen.set_weights(weights_of(model))
        return float(chosen.summed_loss(chosen.load(examples), Selection(0, len(data)))[0]), outputs

    if len(members_of(model)) == 1 and not continued_trend(model):
        total, outputs = run_on(where, engine, Job.over(data.x, topology, loss, "float32", len(data)), measure_one)
    else:
        outputs = raw_outputs(model, data.x, where, "float32", engine)[0]
        total = summed_loss(loss, outputs, examples)
    if not math.isfinite(total):
        raise DataError("The loss overflows on this data. Scale the inputs and targets down.")

    return total / examples.terms, predictions_of(model, outputs, data, loss)


def predictions_of(model: Model, outputs: Floats, data: Dataset, loss: Loss) -> Predictions:
    """Set the outputs for some encoded rows beside their targets."""
    y = data.y.reshape(len(data), -1)
    names = output_names(model)
    threshold = chosen_threshold(model)
    exposures = exposures_of(model, data)
    weights: Floats | None = None if data.sample_weight is None else data.sample_weight.astype(np.float64)
    truth: NDArray[Any]
    if model.activations[-1].name == "softmax":
        truth = y[:, 0].astype(np.intp) if y.shape[1] == 1 else labels_of(y)
    elif isinstance(loss, CrossEntropy) and model.sizes[-1] == 1:
        outputs = np.hstack([1 - outputs, outputs])
        truth = labels_of(y)
        names = ["0", "1"]
    else:
        outputs = decode_outputs(model, at_exposures(loss.estimates(outputs), exposures))
        truth, weights = from_rates(y.astype(np.float64), weights, exposures)
        truth = model.encoding.unscale_targets(truth) if model.encoding else truth
        names = names if model.encoding else plain_names("y", truth.shape[1])
    threshold = 0.5 if threshold is None else threshold
    is_multilabel = bool(model.encoding and model.encoding.is_multilabel)
    return Predictions(outputs, truth, weights, names, positive_output(model), threshold, exposures, is_multilabel)


@np.errstate(all="ignore")
def summed_loss(loss: Loss, outputs: Floats, examples: Examples) -> float:
    """The loss of these outputs, summed over the rows by their weights."""
    total = 0.0
    for rows in row_blocks(0, examples.rows, outputs.shape[1]):
        y = examples.y(rows)
        weights = examples.row_weights(rows)
        losses = loss.where_present(loss.of_outputs(outputs[rows], y), y).sum(axis=1)
        total += float(losses.sum() if weights is None else weights[weights > 0] @ losses[weights > 0])
    return total
