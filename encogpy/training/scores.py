"""How well a network does on a data set."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.base import Engine, Job
from encogpy.engines.choice import run_on
from encogpy.errors import DataError
from encogpy.model.arrays import Floats, row_blocks
from encogpy.model.dataset import Dataset
from encogpy.model.ensemble import Model, members_of, weights_of
from encogpy.model.examples import Examples
from encogpy.model.losses import Loss
from encogpy.model.network import labels_of, topology_of
from encogpy.runtime.devices import Device
from encogpy.training.prediction import outputs_on


@dataclass(frozen=True)
class Scores:
    """Means over the rows, by their weights. Only a classifier has an accuracy."""

    rows: int
    loss_name: str
    loss: float
    accuracy: float | None


def score(model: Model, data: Dataset, loss: Loss, device: str | Device, engine: str) -> Scores:
    """An ensemble's scores are those of its mean prediction."""
    nets = members_of(model)
    topology = topology_of(nets[0])
    examples = Examples(data, topology, loss)
    count = examples.rows
    classifies = topology.activations[-1].name == "softmax" or (loss.from_sums and topology.sizes[-1] == 1)

    def measure(chosen: Engine[Any]) -> Scores:
        total = right = 0.0
        for rows in row_blocks(0, count if classifies or len(nets) > 1 else 0, topology.sizes[-1]):
            outputs, y, weights = (
                outputs_on(chosen, model, examples.x(rows))[0],
                examples.y(rows),
                examples.row_weights(rows),
            )
            right += _weighted_sum(labels_of(outputs) == labels_of(y), weights)
            total += _weighted_sum(loss.of_outputs(outputs, y).sum(axis=1), weights)
        if len(nets) == 1:
            # The kernel has the sums, and so stays exact where probabilities round to 0 or 1.
            chosen.set_weights(weights_of(model))
            total = float(chosen.summed_loss(chosen.load(examples), 0, count)[0])
        if not math.isfinite(total):
            raise DataError(f"The loss overflows {chosen.precision} on this data. Scale the inputs and targets down.")
        return Scores(count, loss.name, total / examples.terms, right / count if classifies else None)

    with np.errstate(all="ignore"):
        return run_on(device, engine, Job(topology, loss, "float32", count), measure)


def _weighted_sum(values: NDArray[Any], weights: Floats | None) -> float:
    return float(values.sum() if weights is None else weights[weights > 0] @ values[weights > 0])
