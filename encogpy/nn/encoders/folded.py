"""An embedding and the first layers of the networks that share it, folded together for prediction.

The gate, and the bins' gains and means, go into the weights. A column's bins then add up to a line through one knot
for each edge, so that a row reads two knots in place of all the bins. What is fixed in the embedding is computed once
for all the networks. `Embedding.encode` is the reference.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from encogpy.nn.encoders.embedding import Embedding, slope_of_clip
from encogpy.nn.encoders.periodic import MIXES
from encogpy.nn.encoders.piecewise_linear import PiecewiseLinear
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats, Integers, slices

Value = TypeVar("Value")

# Elementwise work goes in pieces of this many values, which stay in the cache between its steps.
_CACHED_VALUES = 1 << 14
# Fetching a weight for one row takes about as long as this many multiplications in a product of matrices.
_COST_OF_A_FETCH = 16
# With it, the error of a cosine is below 1e-14.
_DEGREE = 7


class Rows:
    """A block of encoded rows, and whatever the parts of a model have in common for it."""

    def __init__(self, x: Floats) -> None:
        self.x = x
        self._shared: dict[Hashable, Any] = {}

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """The result of `compute`, which runs only for the first part that asks with this key."""
        if key not in self._shared:
            self._shared[key] = compute()
        value: Value = self._shared[key]
        return value


@dataclass(frozen=True, eq=False)
class _Places:
    """For each row and column with bins, the two of `count` knots around its value, and their proportions."""

    knots: Integers
    proportions: Floats
    count: int

    @cached_property
    def dense(self) -> Floats:
        """The proportions as rows by all the knots."""
        dense = np.zeros((len(self.knots), self.count), self.proportions.dtype)
        np.put_along_axis(dense, self.knots, self.proportions, axis=1)
        return dense


class _Knots:
    """The sum of each column's bins at each of its edges. `values` is knots by neurons."""

    def __init__(self, bins: PiecewiseLinear, weights: Floats) -> None:
        self.columns, starts, counts = np.unique(bins.columns, return_index=True, return_counts=True)
        self.key = bins.columns.tobytes(), bins.lows.tobytes(), bins.highs.tobytes()
        self._lows, self._widths = bins.lows, bins.highs - bins.lows
        self._least, self._greatest = bins.lows[starts], bins.highs[starts + counts - 1]
        # Complex numbers sort by their real parts first, so one search serves all the columns.
        self._sorted = bins.columns + 1j * bins.lows
        # A column has one more knot than bins.
        self._extra_knots = np.arange(len(starts))[:, None] + np.arange(2)
        self._low_knots = np.arange(bins.width) + np.arange(len(starts)).repeat(counts)
        self.values = np.zeros((bins.width + len(starts), weights.shape[1]), weights.dtype)
        for place in range(counts.max()):
            chosen = starts[counts > place] + place
            low = self._low_knots[chosen]
            self.values[low + 1] = self.values[low] + weights[chosen]

    def locate(self, u: Floats) -> _Places:
        """Find scaled rows among the knots."""
        within = np.minimum(np.maximum(u[:, self.columns], self._least), self._greatest)
        bins = np.searchsorted(self._sorted, self.columns + 1j * within, side="right") - 1
        proportions = np.empty((*bins.shape, 2), self.values.dtype)
        proportions[..., 1] = (within - self._lows[bins]) / self._widths[bins]
        proportions[..., 0] = 1 - proportions[..., 1]
        knots = bins[..., None] + self._extra_knots
        return _Places(knots.reshape(len(u), -1), proportions.reshape(len(u), -1), len(self.values))

    def add_to(self, sums: Floats, places: _Places) -> None:
        """Add the lines' values to `sums`, by fetching each row's knots or by a product with all of them."""
        rows, fetched = places.knots.shape
        if rows * fetched * _COST_OF_A_FETCH > places.count * (rows + _COST_OF_A_FETCH):
            sums += places.dense @ self.values
            return
        for some in slices(0, rows, max(1, 4 * _CACHED_VALUES // (fetched * sums.shape[1]))):
            sums[some] += (places.proportions[some, None] @ self.values.take(places.knots[some], axis=0))[:, 0]

    def by_rises(self, by_sums: Floats) -> Floats:
        """Turn derivatives by the neurons' sums into those by each bin's rise."""
        return np.diff(by_sums @ self.values.T)[:, self._low_knots]


class _Waves:
    """The members' periodic embeddings. Their tables have a row for each member and column."""

    def __init__(self, embedding: Embedding, weights: Sequence[Floats], matrices: Floats) -> None:
        self.columns, self.matrices = embedding.parts.periodic.columns, matrices
        blocks = [embedding.parameters(member) for member in weights]
        frequencies, phases, self._mixes = (
            np.concatenate([block[name] for block in blocks], dtype=matrices.dtype)
            for name in ("frequencies", "phases", "mixes")
        )
        self._frequencies, self._phases = frequencies[..., None], phases[..., None] / math.tau
        self._sources = np.tile(self.columns, len(weights))

    def sums(self, z: Floats) -> Floats:
        """What they add to the first layer, as members by rows by neurons."""
        features = self._mix(z, self._mixes, self._phases)
        return features.reshape(len(self.matrices), -1, len(z)).swapaxes(1, 2) @ self.matrices

    def by_columns(self, z: Floats, by_sums: Floats) -> Floats:
        """As `FoldedLayer.by_inputs`, but by the z of their columns."""
        members, rows, outputs, neurons = by_sums.shape
        by_features = by_sums.reshape(members, -1, neurons) @ self.matrices.swapaxes(1, 2)
        # A cosine's derivative is a quarter of a turn ahead of it.
        slopes = self._mix(z, math.tau * self._mixes * self._frequencies.swapaxes(1, 2), self._phases + 0.25)
        by_features = by_features.reshape(members, rows, outputs, -1)
        by_features *= slopes.reshape(members, -1, rows).swapaxes(1, 2)[:, :, None]
        by_columns: Floats = by_features.sum(axis=0).reshape(rows, outputs, -1, MIXES).sum(axis=-1)
        return by_columns

    def _mix(self, z: Floats, mixes: Floats, phases: Floats) -> Floats:
        """For each member and column, its sums of cosines by the rows."""
        values = z.T[self._sources, None]
        mixed = np.empty((len(values), MIXES, len(z)), z.dtype)
        for some in slices(0, len(values), max(1, _CACHED_VALUES // (phases.shape[1] * len(z)))):
            turns = self._frequencies[some] * values[some]
            turns += phases[some]
            np.matmul(mixes[some], _cosines(turns), out=mixed[some])
        return mixed


class FoldedLayer:
    """The first layers of networks with an `Embedding`. It keeps its own copy of their weights, in `dtype`."""

    def __init__(self, topology: Topology, weights: Sequence[Floats], dtype: DTypeLike) -> None:
        embedding, layer = topology.encoder, topology.layers[0]
        assert isinstance(embedding, Embedding)
        self._parts = parts = embedding.parts
        self._dtype = np.dtype(dtype)
        self._key = parts.centers.tobytes(), parts.scales.tobytes(), parts.flagged.tobytes()
        # Features by members by neurons.
        matrix: Floats = np.empty((embedding.width, len(weights), layer.outputs), dtype)
        self._biases = np.empty(matrix.shape[1:], dtype)
        for index, member in enumerate(weights):
            factors, offsets = parts.factors_and_offsets(embedding.parameters(member))
            by_feature, biases = topology.affine(layer, member)
            np.multiply(by_feature.T, factors[:, None], out=matrix[:, index], casting="same_kind")
            self._biases[index] = biases + by_feature @ offsets

        waves = matrix[parts.periodic_features].swapaxes(0, 1).copy()
        self._waves = _Waves(embedding, weights, waves) if parts.periodic.width else None
        matrix = matrix.reshape(len(matrix), -1)
        self._direct, bins = matrix[: parts.periodic_features.start].copy(), matrix[parts.piecewise_features]
        # Between two equal knots the line wobbles by a rounding error, and a monotonic network must never fall.
        self._bins = (bins if topology.monotonicity else bins[:0]).copy()
        self._knots = _Knots(parts.piecewise, bins) if len(bins) and not topology.monotonicity else None

    def sums(self, rows: Rows) -> Floats:
        """The neurons' weighted sums, as members by rows by neurons."""
        u, direct, used = rows.shared(self._key, lambda: self._scale(rows.x))
        sums = direct @ self._direct if used is None else direct[:, used] @ self._direct.take(used, axis=0)
        if knots := self._knots:
            knots.add_to(sums, rows.shared((self._key, knots.key), lambda: knots.locate(u)))
        if len(self._bins):
            sums += self._parts.piecewise.rises(u).astype(self._dtype) @ self._bins
        sums += self._biases.ravel()
        by_member = sums.reshape(len(u), *self._biases.shape).swapaxes(0, 1)
        if self._waves is None:
            return by_member
        total = self._waves.sums(direct)
        total += by_member
        return total

    def by_inputs(self, rows: Rows, by_sums: Floats) -> Floats:
        """Turn derivatives by the sums, as members by rows by outputs by neurons, into their total by the inputs."""
        u, direct, _ = rows.shared(self._key, lambda: self._scale(rows.x))
        shape, bins = by_sums.shape[1:3], self._parts.piecewise
        together = by_sums.transpose(1, 2, 0, 3).reshape(math.prod(shape), -1)
        by_z = (together @ self._direct[: u.shape[1]].T).reshape(*shape, -1)
        if self._waves:
            by_z[..., self._waves.columns] += self._waves.by_columns(direct, by_sums)
        by_u = by_z * slope_of_clip(u)[:, None]
        if bins.width:
            by_rises = self._knots.by_rises(together) if self._knots else together @ self._bins.T
            columns, starts = np.unique(bins.columns, return_index=True)
            by_u[..., columns] += np.add.reduceat(
                by_rises.reshape(*shape, -1) * bins.slopes(u)[:, None], starts, axis=2
            )
        by_x: Floats = by_u / self._parts.scales
        return by_x

    def _scale(self, x: Floats) -> tuple[Floats, Floats, Integers | None]:
        """The scaled rows, their clipped values and flags, and those of these that are not 0 if they are few."""
        u, z, flags = self._parts.scale(x)
        direct: Floats = np.concatenate([z, flags], axis=1, dtype=self._dtype, casting="same_kind")
        used = np.flatnonzero(direct.any(axis=0))
        return u, direct, used if 2 * len(used) < direct.shape[1] else None


@cache
def _polynomial() -> list[float]:
    """√2 · cos(π · t) for t up to ½, as coefficients of t², the highest first."""
    series = np.polynomial.Chebyshev.interpolate(
        lambda s: math.sqrt(2) * np.cos(np.pi * np.sqrt(s)), _DEGREE, [0, 0.25]
    )
    return list(series.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


def _cosines(turns: Floats) -> Floats:
    """cos(2π · turns), which it overwrites. NumPy's own cosine takes four times as long in float64."""
    result = np.rint(turns)
    turns -= result
    if turns.dtype == np.float32:
        turns *= math.tau
        return np.cos(turns, out=turns)
    turns *= turns
    highest, *others, lowest = _polynomial()
    np.multiply(turns, highest, out=result)
    for coefficient in others:
        result += coefficient
        result *= turns
    result += lowest
    # cos(2a) = 2 cos²(a) - 1
    result *= result
    result -= 1
    return result
