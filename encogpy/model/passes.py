"""The forward and backward pass in float64: what every kernel is checked against."""

from collections.abc import Iterator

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


def _trace(topology: Topology, weights: Floats, x: Floats) -> tuple[list[Floats], list[Floats]]:
    """Return every layer's sums, and the inputs followed by every layer's outputs."""
    sums = []
    values: list[Floats] = [np.asarray(x, dtype=np.float64)]
    for layer in topology.layers:
        layer_sums, layer_outputs = _forward(layer, weights, values[-1])
        sums.append(layer_sums)
        values.append(layer_outputs)
    return sums, values


def _deltas(
    topology: Topology, weights: Floats, sums: list[Floats], values: list[Floats], delta: Floats
) -> Iterator[tuple[Layer, Floats, Floats]]:
    """Carry derivatives by the last layer's sums down. Yield each layer with its inputs and its deltas."""
    for index, layer in reversed(list(enumerate(topology.layers))):
        yield layer, values[index], delta
        if index:
            by_output = delta @ layer.matrix(weights)[:, :-1]
            delta = pull_back(topology.activations[index - 1], sums[index - 1], values[index], by_output)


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
    sums, values = _trace(topology, weights, x)
    terms, delta = loss.measure(sums[-1] if loss.from_sums else values[-1], y)
    if row_weights is not None:
        # A row of weight 0 is absent, even if its loss overflows.
        column = row_weights[:, None]
        terms, delta = (np.where(column > 0, column * part, 0.0) for part in (terms, delta))

    if gradient is not None:
        if not loss.from_sums:
            delta = pull_back(topology.activations[-1], sums[-1], values[-1], delta)
        for layer, inputs, deltas in _deltas(topology, weights, sums, values, delta):
            layer.matrix(gradient)[:, :-1] += deltas.T @ inputs
            layer.matrix(gradient)[:, -1] += deltas.sum(axis=0)
    return float(terms.sum())


@np.errstate(all="ignore")
def curvature(topology: Topology, loss: Loss, weights: Floats, x: Floats, row_weights: Floats | None) -> Floats:
    """Return JᵀJ over a block of rows, where J has the derivatives of every output by the weights.

    That is half the Gauss-Newton matrix of the summed squared error. For a cross-entropy, J is
    scaled so that the same holds.
    """
    if row_weights is not None:
        x, row_weights = x[row_weights > 0], row_weights[row_weights > 0]
    sums, values = _trace(topology, weights, x)
    total, jacobian = np.zeros((len(weights), len(weights))), np.empty((len(x), len(weights)))
    for output, unit in enumerate(np.eye(topology.sizes[-1])):
        delta = pull_back(topology.activations[-1], sums[-1], values[-1], np.broadcast_to(unit, sums[-1].shape))
        if loss.needs_row:
            delta = np.sqrt(values[-1][:, [output]] / 2) * (unit - values[-1])
        elif loss.from_sums:
            delta = np.sqrt(delta / 2)
        if row_weights is not None:
            delta = delta * np.sqrt(row_weights)[:, None]
        for layer, inputs, deltas in _deltas(topology, weights, sums, values, delta):
            products = deltas[:, :, None] * np.column_stack([inputs, np.ones(len(x))])[:, None]
            jacobian[:, layer.offset : layer.offset + layer.weight_count] = products.reshape(-1, layer.weight_count)
        total += jacobian.T @ jacobian
    return total
