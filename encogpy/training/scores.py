"""How well a network does on a data set."""

import math
from dataclasses import dataclass
from typing import Any

from encogpy.engines.base import Engine, Job
from encogpy.engines.choice import run_on
from encogpy.errors import DataError
from encogpy.model.arrays import row_blocks
from encogpy.model.dataset import Dataset
from encogpy.model.examples import Examples
from encogpy.model.losses import Loss
from encogpy.model.network import FlatNetwork, labels_of, topology_of
from encogpy.runtime.devices import Device


@dataclass(frozen=True)
class Scores:
    """Means over the rows, by their weights. Only a classifier has an accuracy."""

    rows: int
    loss_name: str
    loss: float
    accuracy: float | None


def score(net: FlatNetwork, data: Dataset, loss: Loss, device: str | Device, engine: str) -> Scores:
    topology = topology_of(net)
    examples = Examples(data, topology, loss)
    count = examples.rows
    classifies = topology.activations[-1].name == "softmax" or (loss.from_sums and topology.sizes[-1] == 1)

    def measure(chosen: Engine[Any]) -> Scores:
        chosen.set_weights(net.weights)
        mean = chosen.summed_loss(chosen.load(examples), 0, count) / examples.terms(0, count)
        if not math.isfinite(mean):
            raise DataError(f"The loss overflows {chosen.precision} on this data. Scale the inputs and targets down.")
        return Scores(count, loss.name, mean, _accuracy(chosen, examples) if classifies else None)

    return run_on(device, engine, Job(topology, loss, "float32", count), measure)


def _accuracy(engine: Engine[Any], examples: Examples) -> float:
    right = 0.0
    for rows in row_blocks(0, examples.rows, engine.job.topology.sizes[-1]):
        hits = labels_of(engine.outputs(examples.x(rows))) == labels_of(examples.y(rows))
        weights = examples.row_weights(rows)
        right += float(hits.sum() if weights is None else weights @ hits)
    return right / examples.rows
