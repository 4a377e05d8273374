"""Permutation importance: how much the loss rises when one column is shuffled among the rows."""

from dataclasses import dataclass

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.errors import DataError
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.losses.loss import Loss
from encogpy.nn.predictor import is_recurrent
from encogpy.nn.preprocessor import encoded_for
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.tables.encoding import encoding_of
from encogpy.tables.table import plain_names
from encogpy.tabular.insight.evaluation import summed_loss
from encogpy.training.prediction import device_for, raw_outputs

REPEATS = 5
_MOST_ROWS, _LEAST_ROWS = 10_000, 400
_MOST_PRODUCTS = 1e11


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
    where = device_for(model, len(data) * len(places) * REPEATS, device, engine)
    # For a large model each shuffle takes rows of its own, so all rows still count at a fifth of the work.
    products = len(data) * len(places) * REPEATS * sum(net.topology.weight_count for net in members_of(model))
    samples = [data] * REPEATS
    if products > _MOST_PRODUCTS and len(data) >= REPEATS * _LEAST_ROWS and not is_recurrent(model):
        samples = [data.take(rows) for rows in np.array_split(random.permutation(len(data)), REPEATS)]

    def measure_rises(sample: Dataset) -> Floats:
        examples = Examples(sample, members_of(model)[0].topology, loss)
        shuffled_rows = random.permutation(len(sample))
        x = sample.x.astype(np.float64)

        def measure_loss() -> float:
            return summed_loss(loss, raw_outputs(model, x, where, "float32", engine)[0], examples) / examples.terms

        losses = np.empty(len(places))
        for column, place in enumerate(places):
            x[:, place] = sample.x[shuffled_rows, place]
            losses[column] = measure_loss()
            x[:, place] = sample.x[:, place]
        return losses - measure_loss()

    rises = np.column_stack([measure_rises(sample) for sample in samples])
    order = np.argsort(-rises.mean(axis=1), kind="stable")
    rises = rises[order]
    return Importance(
        [names[index] for index in order], rises.mean(axis=1).tolist(), rises.std(axis=1, ddof=1).tolist()
    )
