"""Permutation importance: how much the loss rises when one column is shuffled among the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Job
from encogpy.engines.select import run_on
from encogpy.errors import DataError
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model
from encogpy.nn.losses import Loss
from encogpy.nn.preprocessor import encoded_for
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.tables.table import plain_names
from encogpy.tabular.insight.evaluation import summed_loss
from encogpy.training.prediction import device_for, outputs_on

REPEATS = 5
_MOST_ROWS = 10_000


@dataclass(frozen=True)
class Importance:
    """Each column's mean rise and its deviation over the shuffles, the most important first."""

    names: list[str]
    rises: list[float]
    spreads: list[float]


def importance(model: Model, data: Dataset, loss: Loss, device: str | Device, engine: str) -> Importance:
    """The inputs that a column of categories becomes are shuffled together."""
    data, random, inputs = encoded_for(model.encoding, data), np.random.default_rng(0), model.sizes[0]
    rows = np.arange(len(data)) if data.sample_weight is None else np.flatnonzero(data.sample_weight)
    if len(rows) < 2:
        raise DataError("Importance shuffles columns among the rows, so it needs two rows at least.")
    if model.topology.is_recurrent:
        data = data.take(slice(rows[:_MOST_ROWS][-1] + 1))
    else:
        data = data.take(np.sort(random.permutation(rows)[:_MOST_ROWS]))
    names = model.encoding.inputs if model.encoding else plain_names("x", inputs)
    places = model.encoding.input_places if model.encoding else [slice(index, index + 1) for index in range(inputs)]
    orders = [random.permutation(len(data)) for _ in range(REPEATS)]
    examples = Examples(data, model.topology, loss)

    def measure(chosen: Engine[Any]) -> Floats:
        x, losses = data.x.astype(np.float64), np.empty((len(places), REPEATS))
        unshuffled = summed_loss(loss, outputs_on(chosen, model, x)[0], examples)
        for own, place in zip(losses, places, strict=True):
            for repeat, order in enumerate(orders):
                x[:, place] = data.x[order, place]
                own[repeat] = summed_loss(loss, outputs_on(chosen, model, x)[0], examples)
            x[:, place] = data.x[:, place]
        return (losses - unshuffled) / examples.terms

    where = device_for(model, len(data) * len(places) * REPEATS, device, engine)
    rises = run_on(where, engine, Job.over(data.x, model.topology, loss, "float32", len(data)), measure)
    order = np.argsort(-rises.mean(axis=1), kind="stable")
    rises = rises[order]
    return Importance(
        [names[index] for index in order], rises.mean(axis=1).tolist(), rises.std(axis=1, ddof=1).tolist()
    )
