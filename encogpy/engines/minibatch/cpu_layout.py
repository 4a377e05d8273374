"""A network as the tables of cl/minibatch/minibatch_cpu.cl and embedding_cpu.cl, and where its weights lie."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.engine import Job
from encogpy.engines.minibatch.shared import embedding_parts, layer_kinds
from encogpy.engines.packing import Packing
from encogpy.nn.activations import needs_sum
from encogpy.nn.encoders.embedding import EmbeddingParts
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.support.arrays import Integers
from encogpy.support.rounding import ceil_div, round_up

# A multiple of a block's six rows and of the widest vector. Two tiles hold a batch of 256.
TILE_ROWS = 144
# A multiple of a block's six rows. A piece of a late gradient fits in a core's first cache.
PIECE_INPUTS = 96
# Keeping a vector of inputs or deltas for a late gradient costs as much as this many of a thread's own gradient.
_KEEPING_COST = 1.7


class PanelLayer(NamedTuple):
    inputs: int
    neurons: int
    strip: int
    strips: int
    height: int = 0
    weights: int = 0
    biases: int = 0
    to: int = 0
    deltas: int = 0
    stride: int = 0
    kind: int = 0
    first_unit: int = 0
    learns: bool = True
    kept_inputs: int = 0
    kept_deltas: int = 0

    @property
    def vectors(self) -> int:
        return self.strip * self.strips


def best_strip(vectors: int, widest: int) -> tuple[float, int]:
    """Return what a row of so many vectors costs, in vectors, and its strip.

    Wide strips use the registers better, and narrow ones need less padding.
    """
    slowdowns = {1: 1.8, 2: 1.15, widest: 1.0}
    costs = {strip: slowdowns[strip] * round_up(vectors, strip) for strip in sorted(slowdowns, reverse=True)}
    return min(costs.values()), min(costs, key=costs.__getitem__)


class _Places:
    def __init__(self, end: int = 0) -> None:
        self.end = end

    def take(self, count: int) -> int:
        self.end += count
        return self.end - count


class CpuLayout:
    """`team` is the number of threads that share a member's pass and its update in one launch, if any do."""

    def __init__(self, job: Job, real: np.dtype[Any], vector: int, widest_strip: int, team: int) -> None:
        topology = job.topology
        self._real = real
        self._vector = vector
        self._widest = widest_strip
        parts = embedding_parts(topology)
        self._weights, self._scratch = _Places(), _Places(widest_strip)
        dense = np.arange(topology.sizes[0]) if parts is None else _dense_features(parts)
        self.layers = [self._input_layer(len(dense), parts.periodic.width if parts else 0)]
        for index, (layer, kind) in enumerate(zip(topology.layers, layer_kinds(job), strict=True)):
            keeps_outputs = layer is topology.layers[-1] or needs_sum(layer.activation)
            # An embedding's gradient is made of the first layer's.
            learns = topology.learns(index) or index == topology.lowest_to_learn
            self.layers.append(self._layer(layer.outputs, kind, keeps_outputs=keeps_outputs)._replace(learns=learns))
        self.turned = self._scratch.take(widest_strip * vector * max(layer.vectors for layer in self.layers[1:]))
        self.accumulated = self._weights.end
        self.layers[1:] = [layer._replace(biases=self._weights.take(layer.vectors)) for layer in self.layers[1:]]
        self.loss_rows = self._scratch.take(topology.sizes[-1] + job.y_columns)
        self.slots = job.rows + team - 1 if team > 1 else 0
        self.piece = self._scratch.take(PIECE_INPUTS * widest_strip if self.slots else 0)
        # An embedding's gradient is made of the first layer's, which therefore cannot wait.
        for index in range(1 + bool(parts), len(self.layers)):
            self.layers[index] = self._with_kept_factors(self.layers[index], self.layers[index - 1])

        places = [self._panel_places(layer) for layer in self.layers[1:]]
        self.encoder_tables: list[NDArray[Any]] = [np.zeros(0, np.int32)] * 4
        block_places: Integers = np.empty(0, np.intp)
        if parts:
            places[0], block_places = self._add_embedding(parts, dense, places[0])
        self.packing = Packing(topology, places, self._weights.end * vector, block_places)
        self.scratch_vectors = self._scratch.end

    def _strips_for(self, neurons: int) -> tuple[int, int]:
        vectors = ceil_div(neurons, self._vector)
        strip = best_strip(vectors, self._widest)[1]
        return strip, ceil_div(vectors, strip)

    def _with_rows(self, layer: PanelLayer, vectors: int, *, keeps_outputs: bool = True) -> PanelLayer:
        # An odd count of cache lines keeps the rows from falling on the same sets.
        line = max(1, 64 // (self._vector * self._real.itemsize))
        stride = vectors if vectors <= line else (ceil_div(vectors, line) | 1) * line
        self._scratch.take(-self._scratch.end % line)
        to = self._scratch.take(TILE_ROWS * stride)
        deltas = self._scratch.take(TILE_ROWS * stride) if keeps_outputs else to
        return layer._replace(to=to, deltas=deltas, stride=stride)

    def _input_layer(self, features: int, mixes: int) -> PanelLayer:
        """Of all the inputs, only the periodic features need derivatives, so only they have strips."""
        layer = PanelLayer(0, features, *self._strips_for(mixes))
        return self._with_rows(layer, max(layer.vectors, ceil_div(features, self._vector)))

    def _layer(self, neurons: int, kind: int, *, keeps_outputs: bool) -> PanelLayer:
        below, vector = self.layers[-1], self._vector
        height = max(below.vectors * vector, round_up(below.neurons, 2))
        first_unit = sum(layer.neurons for layer in self.layers[1:])
        layer = PanelLayer(below.neurons, neurons, *self._strips_for(neurons), height, kind=kind, first_unit=first_unit)
        layer = layer._replace(weights=self._weights.take(height * layer.vectors))
        return self._with_rows(layer, layer.vectors, keeps_outputs=keeps_outputs)

    def _with_kept_factors(self, layer: PanelLayer, below: PanelLayer) -> PanelLayer:
        """Give a layer a late gradient, if its inputs and deltas are much smaller than a copy of that."""
        inputs, deltas = self.slots * below.stride, self.slots * layer.vectors
        is_cheaper = _KEEPING_COST * (inputs + deltas) < layer.inputs * layer.vectors
        if not (self.slots and layer.learns and is_cheaper):
            return layer
        return layer._replace(kept_inputs=self._scratch.take(inputs), kept_deltas=self._scratch.take(deltas))

    def _panel_places(self, layer: PanelLayer) -> Integers:
        j, k = np.ogrid[: layer.neurons, : layer.inputs + 1]
        width = layer.strip * self._vector
        in_panel = layer.weights * self._vector + (j // width * layer.height + k) * width + j % width
        return np.where(k < layer.inputs, in_panel, layer.biases * self._vector + j)

    def _add_embedding(
        self, parts: EmbeddingParts, dense: Integers, panel_places: Integers
    ) -> tuple[Integers, Integers]:
        """Return the places of the first layer's weights, and those of the embedding's parameters."""
        first = self.layers[1]
        vector = self._vector
        count = len(parts.centers)
        is_sparse = _looked_up(parts)
        bins = parts.piecewise
        bin_counts = np.bincount(bins.columns, minlength=count)
        # The bins' lines come first, so that the running sums need no others.
        order = np.argsort(is_sparse, kind="stable")
        lines = np.zeros(count, np.intp)
        lengths = np.where(is_sparse, 1, bin_counts + (bin_counts > 0))
        lines[order] = np.cumsum(lengths[order]) - lengths[order]
        rank = np.full(len(parts.sources), -1)
        rank[dense] = np.arange(len(dense))

        columns = np.zeros(count, declared_struct("minibatch/embedding_cpu.cl", "Column", self._real))
        with np.errstate(over="ignore"):
            columns["center"], columns["inverse_scale"] = parts.centers, 1 / parts.scales
        columns["source"], columns["feature"], columns["line"] = np.arange(count), rank[:count], lines
        columns["first_bin"], columns["bins"] = np.cumsum(bin_counts) - bin_counts, bin_counts
        columns["flag"] = columns["periodic"] = -1
        columns["flag"][parts.flagged] = rank[count : parts.periodic_features.start]
        columns["periodic"][parts.periodic.columns] = np.arange(len(parts.periodic.columns))

        table = self._weights.take(int(lengths.sum()) * first.vectors)
        periodic_count = sum(block.size for block in parts.periodic.blocks)
        gate = self._weights.take(ceil_div(parts.gate_count, vector))
        periodic = self._weights.take(ceil_div(periodic_count, vector))
        dense_count = int(np.sum(~is_sparse))
        header = {
            "dense": dense_count,
            "sparse": count - dense_count,
            "periodic": len(parts.periodic.columns),
            "frequencies": parts.periodic.frequencies,
            "has_gate": parts.has_gate,
            "bin_features": parts.periodic_features.stop,
            "table": table,
            "gate": gate,
            "periodic_parameters": periodic,
            "gated": self._scratch.take((first.height + 1) * first.vectors),
            "running": self._scratch.take(int(lengths[~is_sparse].sum()) * first.vectors),
            "places": self._scratch.take(dense_count * TILE_ROWS // vector),
            "marks": self._scratch.take(ceil_div(count, vector)),
            "column_of": self._scratch.take(ceil_div(count, vector)),
            "listed_columns": self._scratch.take((count - dense_count) * TILE_ROWS // vector),
            "listed_values": self._scratch.take((count - dense_count) * TILE_ROWS // vector),
            "list_ends": self._scratch.take(TILE_ROWS // vector),
        }
        bin_table = [bins.lows, 1 / (bins.highs - bins.lows), bins.gains, bins.means]
        self.encoder_tables = [
            pack_structs(declared_struct("minibatch/embedding_cpu.cl", "Encoder"), [header]),
            columns[order],
            np.column_stack(bin_table).astype(self._real),
            dense.astype(np.int32),
        ]

        feature_lines = lines[parts.sources]
        feature_lines[parts.periodic_features.stop :] += (
            1 + np.arange(bin_counts.sum()) - columns["first_bin"][bins.columns]
        )
        places = np.empty((first.neurons, len(parts.sources) + 1), np.intp)
        places[:, :-1] = (table + feature_lines * first.vectors) * vector + np.arange(first.neurons)[:, None]
        places[:, np.append(dense, -1)] = panel_places
        index = np.arange(parts.gate_count + periodic_count)
        return places, index + np.where(index < parts.gate_count, gate * vector, periodic * vector - parts.gate_count)


def _looked_up(parts: EmbeddingParts) -> NDArray[np.bool_]:
    """The sparse columns that have no feature but their z, which is 0 at 0."""
    return np.asarray(parts.sparse & (parts.centers == 0) & (np.bincount(parts.sources) == 1))


def _dense_features(parts: EmbeddingParts) -> Integers:
    features = np.arange(len(parts.sources))
    mixes = parts.periodic_features
    return np.concatenate(
        [features[mixes], np.flatnonzero(~_looked_up(parts)), features[len(parts.centers) : mixes.start]]
    )
