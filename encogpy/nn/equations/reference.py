"""A network's jets in float64, and the derivatives of a loss on them: the reference for cl/jets/.

A derivative by the inputs goes through a layer's product as a further row with no bias. Only the activation couples
the channels. Arrays are channels by rows by neurons.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from encogpy.nn.activations import Activation
from encogpy.nn.equations.activation_jets import derivatives_of
from encogpy.nn.equations.terms import JetLoss
from encogpy.nn.topology import Layer, Topology
from encogpy.support.arrays import Floats
from encogpy.trace.evaluation import Program
from encogpy.trace.graph import Node
from encogpy.trace.jets import Channel

Block = tuple[Floats, Floats, Floats | None]


@lru_cache(maxsize=64)
def _program_of(*results: Node) -> Program:
    return Program(*results)


def seconds_of(channels: tuple[Channel, ...]) -> list[tuple[int, int, int]]:
    """The place of each second derivative, with those of the two first ones that it is made of."""
    return [
        (place, channels.index(channel[:1]), channels.index(channel[1:]))
        for place, channel in enumerate(channels)
        if len(channel) == 2
    ]


def _slopes(activation: Activation, sums: Floats) -> list[Floats]:
    return _program_of(*derivatives_of(activation)).on_elements(sums)


class Jets:
    """A forward pass over a block of rows. `values` is the first argument of the loss, for each row."""

    @np.errstate(all="ignore")
    def __init__(self, topology: Topology, loss: JetLoss, weights: Floats, x: Floats) -> None:
        self._topology, self._loss, self._weights, self._seconds = topology, loss, weights, seconds_of(loss.channels)
        jet = np.zeros((len(loss.channels), *x.shape))
        jet[0] = x
        for place, channel in enumerate(loss.channels):
            if len(channel) == 1:
                jet[place, :, channel[0]] = 1
        # For each layer its inputs, its sums, and the activation's derivatives there.
        self._kept = []
        for layer in topology.layers:
            matrix = layer.matrix(weights)
            sums = jet @ matrix[:, :-1].T
            sums[0] += matrix[:, -1]
            value, *slopes = _slopes(layer.activation, sums[0])
            self._kept.append((layer, jet, sums, slopes))
            jet = slopes[0] * sums
            jet[0] = value
            for place, a, b in self._seconds:
                jet[place] += slopes[1] * sums[a] * sums[b]
        unknowns = np.broadcast_to(weights[topology.layer_weight_count :], (len(x), topology.unknowns))
        self.values: Floats = np.hstack([*jet, unknowns])

    def residuals(self, y: Floats) -> Floats:
        (values,) = _program_of(self._loss.residuals).on_rows(self.values, y)
        return np.broadcast_to(values, (len(y), max(self._loss.residual_counts)))

    def _deltas(self, by_values: Floats) -> Iterator[tuple[Layer, Floats, Floats]]:
        """Yield each layer with its inputs and the derivatives by its sums."""
        channels, outputs = len(self._loss.channels), self._topology.sizes[-1]
        by_jet = by_values[:, : channels * outputs].reshape(-1, channels, outputs).swapaxes(0, 1)
        for layer, inputs, sums, (first, second, third) in reversed(self._kept):
            deltas = first * by_jet
            deltas[0] += second * (by_jet[1:] * sums[1:]).sum(axis=0)
            for place, a, b in self._seconds:
                deltas[0] += third * by_jet[place] * sums[a] * sums[b]
                deltas[a] += second * by_jet[place] * sums[b]
                deltas[b] += second * by_jet[place] * sums[a]
            yield layer, inputs, deltas
            by_jet = deltas @ layer.matrix(self._weights)[:, :-1]

    @np.errstate(all="ignore")
    def add_gradient(self, by_values: Floats, gradient: Floats) -> None:
        """Add the derivatives by the weights, summed over the rows."""
        for layer, inputs, deltas in self._deltas(by_values):
            layer.matrix(gradient)[:, :-1] += np.tensordot(deltas, inputs, axes=([0, 1], [0, 1]))
            layer.matrix(gradient)[:, -1] += deltas[0].sum(axis=0)
        unknowns = self._topology.unknowns
        gradient[len(gradient) - unknowns :] += by_values[:, by_values.shape[1] - unknowns :].sum(axis=0)

    @np.errstate(all="ignore")
    def gradient_of_each_row(self, by_values: Floats) -> Floats:
        """Rows by weights."""
        parts = []
        for _, inputs, deltas in self._deltas(by_values):
            products = deltas.transpose(1, 2, 0) @ inputs.swapaxes(0, 1)
            parts.append(np.dstack([products, deltas[0]]).reshape(len(by_values), -1))
        return np.hstack([*parts, by_values[:, by_values.shape[1] - self._topology.unknowns :]])

    def pulled_back(self, y: Floats, by_residuals: Floats) -> Floats:
        """Turn derivatives by the residuals into those by the `values`."""
        return self._loss.pull_back.measure(self.values, np.hstack([y, by_residuals]))[1]


def _column_of(row_weights: Floats | None, rows: int) -> Floats:
    return np.ones((rows, 1)) if row_weights is None else row_weights[:, None]


@np.errstate(all="ignore")
def summed_loss(topology: Topology, loss: JetLoss, weights: Floats, block: Block, gradient: Floats | None) -> float:
    """Return the loss summed over a block of (x, y, row weights), and add its derivative to `gradient`."""
    x, y, row_weights = block
    jets, column = Jets(topology, loss, weights, x), _column_of(row_weights, len(x))
    terms, by_values = loss.measure(jets.values, y)
    if gradient is not None:
        jets.add_gradient(column * by_values, gradient)
    return float(np.sum(column * terms))


@np.errstate(all="ignore")
def curvature(topology: Topology, loss: JetLoss, weights: Floats, block: Block) -> Floats:
    """Return JᵀJ over a block of rows, where J has the derivatives of every residual by the weights."""
    x, y, row_weights = block
    jets, roots = Jets(topology, loss, weights, x), np.sqrt(_column_of(row_weights, len(x)))
    total = np.zeros((len(weights), len(weights)))
    for unit in np.eye(max(loss.residual_counts)):
        jacobian = jets.gradient_of_each_row(jets.pulled_back(y, roots * unit))
        total += jacobian.T @ jacobian
    return total


@np.errstate(all="ignore")
def bending(topology: Topology, loss: JetLoss, weights: Floats, step: Floats, block: Block) -> Floats:
    """Return Jᵀ times the residuals' second difference along a step."""
    x, y, row_weights = block
    ahead, behind, jets = (Jets(topology, loss, weights + side * step, x) for side in (1, -1, 0))
    difference = ahead.residuals(y) + behind.residuals(y) - 2 * jets.residuals(y)
    jets.add_gradient(
        jets.pulled_back(y, _column_of(row_weights, len(x)) * difference), total := np.zeros(len(weights))
    )
    return total
