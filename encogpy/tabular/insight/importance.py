"""Permutation importance: how much the loss rises when one column is shuffled among the rows."""

from dataclasses import dataclass

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.errors import DataError
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.losses import Loss
from encogpy.nn.predictor import is_recurrent
from encogpy.nn.preprocessor import encoded_for
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.tables.encoding import encoding_of
from encogpy.tables.table import plain_names
from encogpy.tabular.insight.evaluation import summed_loss
from encogpy.training.prediction import device_for, raw_outputs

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
    data = encoded_for(model.encoding, data)
    random = np.random.default_rng(0)
    inputs = model.sizes[0]
    rows = np.arange(len(data)) if data.sample_weight is None else np.flatnonzero(data.sample_weight)
    if len(rows) < 2:
        raise DataError("Importance shuffles columns among the rows, so it needs two rows at least.")
    if is_recurrent(model):
        data = data.take(slice(rows[:_MOST_ROWS][-1] + 1))
    else:
        data = data.take(np.sort(random.permutation(rows)[:_MOST_ROWS]))
    encoding = encoding_of(model)
    names = encoding.inputs if encoding else plain_names("x", inputs)
    places = encoding.input_places if encoding else [slice(index, index + 1) for index in range(inputs)]
    orders = [random.permutation(len(data)) for _ in range(REPEATS)]
    examples = Examples(data, members_of(model)[0].topology, loss)
    where = device_for(model, len(data) * len(places) * REPEATS, device, engine)

    def loss_on(x: Floats) -> float:
        return summed_loss(loss, raw_outputs(model, x, where, "float32", engine)[0], examples)

    x = data.x.astype(np.float64)
    losses = np.empty((len(places), REPEATS))
    for column, place in enumerate(places):
        for repeat, shuffled_rows in enumerate(orders):
            x[:, place] = data.x[shuffled_rows, place]
            losses[column, repeat] = loss_on(x)
        x[:, place] = data.x[:, place]
    rises = (losses - loss_on(x)) / examples.terms
    order = np.argsort(-rises.mean(axis=1), kind="stable")
    rises = rises[order]
    return Importance(
        [names[index] for index in order], rises.mean(axis=1).tolist(), rises.std(axis=1, ddof=1).tolist()
    )
