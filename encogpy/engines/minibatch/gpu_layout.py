"""A network as the tables of cl/minibatch/minibatch_gpu.cl and embedding_gpu.cl, and where its weights lie."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.minibatch.shared import embedding_parts
from encogpy.engines.packing import Packing
from encogpy.nn.encoders.embedding import EmbeddingParts
from encogpy.nn.topology import Topology
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.support.rounding import ceil_div, round_up

# A tile of the gradient has this many quads of outputs.
_TILE_QUADS = 8
_LINE_QUADS = 8


class QuadLayer(NamedTuple):
    neurons: int
    quads: int
    weights: int
    to: int
    deltas: int
    kind: int
    first_unit: int
    first_tile: int
    learns: bool


def quads_of(topology: Topology) -> list[int]:
    """The quads in a row of each layer. Where it wastes little, rows start on a line of the cache, or on a sector."""

    def padded(quads: int) -> int:
        return max(count for multiple in (1, 2, _LINE_QUADS) if (count := round_up(quads, multiple)) <= 1.2 * quads)

    *others, outputs = (ceil_div(width, 4) for width in topology.widths)
    return [*map(padded, others), outputs]


def tile_counts(topology: Topology, block: int) -> list[int]:
    """The gradient's tiles: for each layer, and last for the encoder's parameters."""
    parameters = topology.weight_count - topology.layer_weight_count
    counts = [ceil_div(below, block) * ceil_div(above, _TILE_QUADS) for below, above in pairwise(quads_of(topology))]
    return [*counts, ceil_div(parameters, 4 * _TILE_QUADS)]


class GpuLayout:
    def __init__(self, topology: Topology, kinds: list[int], real: np.dtype[Any], block: int) -> None:
        widths = (*topology.widths, topology.weight_count - topology.layer_weight_count)
        kinds, tiles = [0, *kinds, 0], [0, *tile_counts(topology, block)]
        self.layers: list[QuadLayer] = []
        self.scratch_quads = self.tiles = packed = unit = 0
        learns = [False, *map(topology.learns, range(len(topology.layers))), topology.encoder_learns]
        places = []
        all_quads = [*quads_of(topology), ceil_div(widths[-1], 4)]
        for index, (width, quads, kind) in enumerate(zip(widths, all_quads, kinds, strict=True)):
            at = self.scratch_quads
            self.layers.append(QuadLayer(width, quads, packed, at, at + quads, kind, unit, self.tiles, learns[index]))
            self.scratch_quads, self.tiles = at + 2 * quads, self.tiles + tiles[index]
            if 0 < index < len(widths) - 1:
                below = self.layers[-2]
                j, k = np.ogrid[:width, : below.neurons + 1]
                places.append(4 * (packed + np.where(k < below.neurons, k, 4 * below.quads) * quads) + j)
                packed = round_up(packed + (4 * below.quads + 1) * quads, _LINE_QUADS)
                unit = unit + width
        size = round_up(4 * packed + widths[-1], 4 * _LINE_QUADS)
        self.packing = Packing(topology, places, size, 4 * packed + np.arange(widths[-1]))
        self.encoder_tables: list[NDArray[Any]] = [np.zeros(0, np.int32)] * 2
        if parts := embedding_parts(topology):
            self.encoder_tables = _embedding_tables(parts, real, ungated=self.scratch_quads)
            self.scratch_quads += self.layers[0].quads


@np.errstate(over="ignore")
def _embedding_tables(parts: EmbeddingParts, real: np.dtype[Any], ungated: int) -> list[NDArray[Any]]:
    """The `Encoder` struct, and a `Feature` for each feature."""
    width = len(parts.sources)
    count = len(parts.centers)
    periodic = parts.periodic
    mixed = parts.periodic_features
    constants = "center inverse_scale low inverse_width gain mean"
    features = np.zeros(width, declared_struct("minibatch/embedding_gpu.cl", "Feature", real))
    for name, values in zip(constants.split(), parts.feature_constants().T, strict=True):
        features[name] = values
    lengths = (count, len(parts.flagged), periodic.width, parts.piecewise.width)
    features["kind"], features["source"] = np.repeat(np.arange(4), lengths), parts.sources
    features["index"][mixed] = np.arange(periodic.width)
    header = {
        "features": width,
        "columns": count,
        "periodic": len(periodic.columns),
        "frequencies": periodic.frequencies,
        "gate_count": parts.gate_count,
        "first_mix": mixed.start,
        "ungated": ungated,
    }
    return [pack_structs(declared_struct("minibatch/embedding_gpu.cl", "Encoder"), [header]), features]
