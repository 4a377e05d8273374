"""JᵀJ as a few matrix products that never form J.

The weight from value k into neuron j has the derivative delta(o, j) · value(k) for output o. So the entry
of JᵀJ for the weights (j, k) and (j', k') is the sum over the rows of

    Σ over o of delta(o, j) · delta(o, j')   ·   value(k) · value(k')

For each pair of layers, that is the product of a matrix of delta pairs with one of value pairs. The outputs
are summed before the product, so they add nothing to its cost. Within a layer both kinds of pair are
symmetric, which leaves a quarter of the entries to compute where the usual product computes half.
"""

import math
from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.wired.layer_table import LayerRow, LayerTable
from encogpy.nn.activations import needs_row
from encogpy.nn.topology import Topology
from encogpy.runtime.declarations import declared_struct
from encogpy.runtime.gemm import Tiles
from encogpy.support.arrays import Integers
from encogpy.support.rounding import round_up

# Results before this are never written, and stand for the entries that are always 0.
FIRST_RESULT = 16
# What it costs to write a factor and read it again, in multiplications of a product.
_FACTOR_COST = 24


class _Pairs(NamedTuple):
    """Pair i joins first[i] and second[i]. `number` gives every two members' pair, or -1 if they have none."""

    first: Integers
    second: Integers
    number: Integers


def _list_pairs(count: int, other_count: int, *, symmetric: bool, only_diagonal: bool = False) -> _Pairs:
    a, b = np.ogrid[:count, :other_count]
    first, second = np.nonzero(a == b if only_diagonal else (a <= b) | (not symmetric))
    index = np.full((count, other_count), -1, np.int32)
    index[first, second] = np.arange(len(first))
    return _Pairs(first, second, np.maximum(index, index.T) if symmetric else index)


class CurvaturePlan:
    """The `factors` to write, the `patches` to multiply, and where each entry of JᵀJ lies among `size` results."""

    def __init__(self, topology: Topology, tiles: Tiles) -> None:
        self.table = LayerTable(topology)
        self._tiles = tiles
        self.neurons = self.table.neurons + 2
        self.size = FIRST_RESULT
        self.patches: list[dict[str, int]] = []
        self.places = np.zeros((topology.weight_count,) * 2, np.int32)
        self._ones = self.neurons - 2
        self._outputs = topology.sizes[-1]
        # An elementwise output neuron has a delta for its own output alone.
        self._sparse_layer = None if needs_row(topology.activations[-1]) else self.table.rows[-1]
        self._lists: list[NDArray[Any]] = []
        self._factor_count = 0
        for layer, other in combinations_with_replacement(self.table.rows, 2):
            block = self._plan_block(layer, other)
            weights, others = (
                slice(row.weights, row.weights + row.outputs * (row.inputs + 1)) for row in (layer, other)
            )
            self.places[weights, others], self.places[others, weights] = block, block.T
        self.places[topology.fixed] = self.places[:, topology.fixed] = 0
        self.factors = np.concatenate(self._lists)

    def _new_factors(self, count: int) -> NDArray[Any]:
        factors = np.zeros(count, declared_struct("lm/curvature_factors.cl", "Factor"))
        factors["value"] = factors["other_value"] = self._ones
        return factors

    def _delta_factors(self, layer: LayerRow, other: LayerRow) -> tuple[NDArray[Any], Integers]:
        same = layer is other
        sparse = other is self._sparse_layer
        pairs = _list_pairs(layer.outputs, other.outputs, symmetric=same, only_diagonal=same and sparse)
        factors = self._new_factors(len(pairs.first))
        factors["delta"], factors["other_delta"] = layer.to + pairs.first, other.to + pairs.second
        factors["first_output"], factors["outputs"] = (pairs.second, 1) if sparse else (0, self._outputs)
        return factors, pairs.number

    def _plan_block(self, layer: LayerRow, other: LayerRow) -> Integers:
        """Plan the entries between two layers' weights, and return their places."""
        same = layer is other
        count = layer.outputs
        deltas, pair_of = self._delta_factors(layer, other)
        values, other_values = ([*range(row.source, row.source + row.inputs), self._ones] for row in (layer, other))
        width, other_width = len(values), len(other_values)
        value_count = width * (width + 1) // 2 if same else width * other_width
        j, k, other_j, other_k = np.ogrid[:count, :width, : other.outputs, :other_width]
        pair = pair_of[j, other_j]

        # Where one kind of pair far outnumbers the other, writing it would cost more than the product.
        # Its two members then go to opposite sides.
        by_pairs = self._cost(len(deltas), value_count)
        by_values = self._cost(len(deltas) * width, other_width)
        by_deltas = self._cost(count, count * value_count, proportion=0.7) if same and self._outputs == 1 else math.inf
        if by_values < min(by_pairs, by_deltas):
            left = deltas.repeat(width)
            right = self._new_factors(other_width)
            left["value"], right["value"] = np.tile(values, len(deltas)), other_values
            row, column = pair * width + k, other_k
        else:
            pairs = _list_pairs(width, other_width, symmetric=same)
            left = deltas
            right = self._new_factors(value_count)
            right["value"], right["other_value"] = np.take(values, pairs.first), np.take(other_values, pairs.second)
            row, column = pair, pairs.number[k, other_k]
            if by_deltas < by_pairs:
                left = self._multiply_by_deltas(self._new_factors(1), layer)
                right = self._multiply_by_deltas(right, layer)
                row = np.minimum(j, other_j)
                column = np.maximum(j, other_j) * value_count + column
        places = np.where(pair < 0, 0, self._plan_product(left, right, np.maximum(row, 0), column))
        return places.reshape(count * width, -1)

    def _multiply_by_deltas(self, factors: NDArray[Any], layer: LayerRow) -> NDArray[Any]:
        """The factors times each of a layer's deltas in turn, where there is one output."""
        products = np.tile(factors, layer.outputs)
        products["delta"] = np.arange(layer.to, layer.to + layer.outputs).repeat(len(factors))
        # The first output's deltas lie `neurons` places on, so this is the place of the ones.
        products["other_delta"], products["outputs"] = self._ones - self.neurons, 1
        return products

    def _cycles(self, rows: int, columns: int) -> float:
        return self._tiles.work(rows, columns, 1024)[0] / 1024

    def _cost(self, rows: int, columns: int, proportion: float = 1) -> float:
        """The cycles for a row of data, if this `proportion` of a product's results is needed."""
        writing = (rows + columns) * _FACTOR_COST / self._tiles.multiplications_per_cycle
        return writing + proportion * min(self._cycles(rows, columns), self._cycles(columns, rows))

    def _plan_product(self, left: NDArray[Any], right: NDArray[Any], row: Integers, column: Integers) -> Integers:
        """Plan a product, whichever way round is faster, and return the places of these of its results."""
        if self._cycles(len(right), len(left)) < self._cycles(len(left), len(right)):
            left, right, row, column = right, left, column, row
        tiles = self._tiles
        start = self.size
        stride = round_up(len(right), tiles.vector)
        left_at = self._factor_count
        right_at = self._factor_count + len(left)
        needed = np.zeros((len(left), len(right)), np.bool_)
        needed[row, column] = True
        for m, n in product(range(0, len(left), tiles.m), range(0, len(right), tiles.n)):
            patch = needed[m : m + tiles.m, n : n + tiles.n]
            if patch.any():
                rows, columns = (int(np.flatnonzero(patch.any(axis=axis))[-1]) + 1 for axis in (1, 0))
                operands = {"left": left_at + m, "rows": rows, "right": right_at + n, "columns": columns}
                self.patches.append({**operands, "to": start + m * stride + n, "stride": stride})
        self._lists += [left, right]
        self._factor_count = right_at + len(right)
        self.size = round_up(start + len(left) * stride, 16)
        return start + row * stride + column
