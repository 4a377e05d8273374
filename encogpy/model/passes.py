"""The forward and backward pass in float64: what every kernel is checked against."""

import numpy as np

from encogpy.model.activations import activate, pull_back
from encogpy.model.arrays import Floats, row_blocks
from encogpy.model.losses import Loss
from encogpy.model.topology import Layer, Topology


def _forward(layer: Layer, weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    matrix = layer.matrix(weights)
    sums = inputs @ matrix[:, :-1].T
    sums += matrix[:, -1]
    return sums, activate(layer.activation, sums)


@np.errstate(all="ignore")  # Callers check the result, and can say what an overflow means.
def outputs(topology: Topology, weights: Floats, x: Floats) -> Floats:
    result = np.empty((len(x), topology.sizes[-1]))
    for rows in row_blocks(0, len(x), max(topology.sizes)):
        values: Floats = np.asarray(x[rows], dtype=np.float64)
        for layer in topology.layers:
            _, values = _forward(layer, weights, values)
        result[rows] = values
    return result


@np.errstate(all="ignore")
def summed_loss(
    topology: Topology,
    loss: Loss,
    weights: Floats,
    block: tuple[Floats, Floats, Floats | None],
    gradient: Floats | None = None,
) -> float:
    """Return the loss summed over a block of (x, y, row weights), and add its derivative to `gradient`."""
    x, y, row_weights = block
    values: list[Floats] = [np.asarray(x, dtype=np.float64)]
    sums = []
    for layer in topology.layers:
        layer_sums, layer_outputs = _forward(layer, weights, values[-1])
        sums.append(layer_sums)
        values.append(layer_outputs)

    terms, delta = loss.measure(sums[-1] if loss.from_sums else values[-1], y)
    if row_weights is not None:
        # A row of weight 0 is absent, even if its loss overflows.
        column = row_weights[:, None]
        terms, delta = (np.where(column > 0, column * part, 0.0) for part in (terms, delta))

    if gradient is not None:
        for index, layer in reversed(list(enumerate(topology.layers))):
            if not (loss.from_sums and layer is topology.layers[-1]):
                delta = pull_back(layer.activation, sums[index], values[index + 1], delta)
            layer.matrix(gradient)[:, :-1] += delta.T @ values[index]
            layer.matrix(gradient)[:, -1] += delta.sum(axis=0)
            if index:
                delta = delta @ layer.matrix(weights)[:, :-1]
    return float(terms.sum())
