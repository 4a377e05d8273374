"""JᵀJ as a few matrix products that never form J.

The weight from value k into neuron j has the derivative delta(o, j) · value(k) for output o. So the entry
of JᵀJ for the weights (j, k) and (j', k') is the sum over the rows of

    Σ over o of delta(o, j) · delta(o, j')   ·   value(k) · value(k')

For each pair of layers, that is the product of a matrix of delta pairs with one of value pairs. The outputs
are summed before the product, so they add nothing to its cost. Within a layer both kinds of pair are
symmetric, which leaves a quarter of the entries to compute where the usual product computes half.
"""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.layer_table import LayerRow, LayerTable
from encogpy.engines.packing import round_up
from encogpy.engines.product import Tiles
from encogpy.model.activations import needs_row
from encogpy.model.arrays import Integers
from encogpy.model.topology import Topology

# The twin is in cl/curvature_factors.cl.
FACTOR = np.dtype(
    [(name, np.int32) for name in ["value", "other_value", "delta", "other_delta", "first_output", "outputs"]]
)
# Results before this are never written, and stand for the entries that are always 0.
_FIRST_RESULT = 16
# What it costs to write a factor and read it again, in multiplications of a product.
_FACTOR_COST = 16


class _Pairs(NamedTuple):
    """Pair i joins first[i] and second[i]. `number` gives every two members' pair, or -1 if they have none."""

    first: Integers
    second: Integers
    number: Integers


def _pairs(count: int, other_count: int, *, symmetric: bool, only_twins: bool = False) -> _Pairs:
    a, b = np.ogrid[:count, :other_count]
    first, second = np.nonzero(a == b if only_twins else (a <= b) | (not symmetric))
    index = np.full((count, other_count), -1, np.int32)
    index[first, second] = np.arange(len(first))
    return _Pairs(first, second, np.maximum(index, index.T) if symmetric else index)


class CurvaturePlan:
    """The `factors` to write, the `patches` to multiply, and where each entry of JᵀJ lies among `size` results."""

    def __init__(self, topology: Topology, tiles: Tiles) -> None:
        self.table, self._tiles = LayerTable(topology), tiles
        self.neurons = self.table.neurons + 2
        self.size, self.patches = _FIRST_RESULT, list[tuple[int, ...]]()
        self.places = np.zeros((topology.weight_count,) * 2, np.int32)
        self._ones, self._outputs = self.neurons - 2, topology.sizes[-1]
        # An elementwise output neuron has a delta for its own output alone.
        self._sparse_layer = None if needs_row(topology.activations[-1]) else self.table.rows[-1]
        self._lists: list[NDArray[Any]] = []
        self._factor_count = 0
        for layer, other in combinations_with_replacement(self.table.rows, 2):
            block = self._block(layer, other)
            own, others = (slice(row.weights, row.weights + row.outputs * (row.inputs + 1)) for row in (layer, other))
            self.places[own, others], self.places[others, own] = block, block.T
        self.factors = np.concatenate(self._lists)

    def _factors(self, count: int) -> NDArray[Any]:
        factors = np.zeros(count, FACTOR)
        factors["value"] = factors["other_value"] = self._ones
        return factors

    def _delta_factors(self, layer: LayerRow, other: LayerRow) -> tuple[NDArray[Any], Integers]:
        same, sparse = layer is other, other is self._sparse_layer
        pairs = _pairs(layer.outputs, other.outputs, symmetric=same, only_twins=same and sparse)
        factors = self._factors(len(pairs.first))
        factors["delta"], factors["other_delta"] = layer.to + pairs.first, other.to + pairs.second
        factors["first_output"], factors["outputs"] = (pairs.second, 1) if sparse else (0, self._outputs)
        return factors, pairs.number

    def _block(self, layer: LayerRow, other: LayerRow) -> Integers:
        """Plan the entries between two layers' weights, and return their places."""
        deltas, pair_of = self._delta_factors(layer, other)
        values, other_values = ([*range(row.source, row.source + row.inputs), self._ones] for row in (layer, other))
        width, other_width = len(values), len(other_values)
        value_pairs = width * (width + 1) // 2 if layer is other else width * other_width
        pair, (k, other_k) = pair_of[:, None, :, None], np.ogrid[:width, :other_width]

        if self._cost(len(deltas), value_pairs) <= self._cost(len(deltas) * width, other_width):
            pairs = _pairs(width, other_width, symmetric=layer is other)
            left, right = deltas, self._factors(value_pairs)
            right["value"], right["other_value"] = np.take(values, pairs.first), np.take(other_values, pairs.second)
            row, column = pair, pairs.number[:, None, :]
        else:
            # With few neurons on many inputs, writing the value pairs would cost more than the product.
            left, right = deltas.repeat(width), self._factors(other_width)
            left["value"], right["value"] = np.tile(values, len(deltas)), other_values
            row, column = pair * width + k[:, None], other_k
        places = np.where(pair < 0, 0, self._multiply(left, right, row, column))
        return places.reshape(layer.outputs * width, -1)

    def _cycles(self, rows: int, columns: int) -> float:
        return self._tiles.work(rows, columns, 1024)[0] / 1024

    def _cost(self, rows: int, columns: int) -> float:
        writing = (rows + columns) * _FACTOR_COST / self._tiles.multiplications_per_cycle
        return writing + min(self._cycles(rows, columns), self._cycles(columns, rows))

    def _multiply(self, left: NDArray[Any], right: NDArray[Any], row: Integers, column: Integers) -> Integers:
        """Plan a product, whichever way round is faster, and return the places of these of its results."""
        if self._cycles(len(right), len(left)) < self._cycles(len(left), len(right)):
            left, right, row, column = right, left, column, row
        tiles, start, stride = self._tiles, self.size, round_up(len(right), self._tiles.vector)
        left_at, right_at = self._factor_count, self._factor_count + len(left)
        for m in range(0, len(left), tiles.m):
            for n in range(0, len(right), tiles.n):
                rows, columns = min(tiles.m, len(left) - m), min(tiles.n, len(right) - n)
                self.patches.append((left_at + m, rows, right_at + n, columns, start + m * stride + n, stride))
        self._lists += [left, right]
        self._factor_count = right_at + len(right)
        self.size = round_up(start + len(left) * stride, 16)
        return start + row * stride + column
