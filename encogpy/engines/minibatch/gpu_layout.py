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
from encogpy.support.rounding import ceil_div

# A tile of the gradient has this many quads of outputs.
_TILE_QUADS = 8


class QuadLayer(NamedTuple):
    neurons: int
    quads: int
    weights: int
    to: int
    deltas: int
    kind: int
    first_unit: int
    first_tile: int


def tile_counts(topology: Topology, block: int) -> list[int]:
    """For each layer, and last for the encoder's parameters."""
    quads = [ceil_div(width, 4) for width in topology.widths]
    parameters = topology.weight_count - topology.layer_weight_count
    counts = [ceil_div(below, block) * ceil_div(above, _TILE_QUADS) for below, above in pairwise(quads)]
    return [*counts, ceil_div(parameters, 4 * _TILE_QUADS)]


class GpuLayout:
    def __init__(self, topology: Topology, kinds: list[int], real: np.dtype[Any], block: int) -> None:
        widths = (*topology.widths, topology.weight_count - topology.layer_weight_count)
        kinds, tiles = [0, *kinds, 0], [0, *tile_counts(topology, block)]
        self.layers: list[QuadLayer] = []
        self.scratch_quads = self.tiles = packed = unit = 0
        places = []
        for index, (width, kind) in enumerate(zip(widths, kinds, strict=True)):
            quads, at = ceil_div(width, 4), self.scratch_quads
            self.layers.append(QuadLayer(width, quads, packed, at, at + quads, kind, unit, self.tiles))
            self.scratch_quads, self.tiles = at + 2 * quads, self.tiles + tiles[index]
            if 0 < index < len(widths) - 1:
                below = self.layers[-2]
                j, k = np.ogrid[:width, : below.neurons + 1]
                places.append(4 * (packed + np.where(k < below.neurons, k, 4 * below.quads) * quads) + j)
                packed = packed + (4 * below.quads + 1) * quads
                unit = unit + width
        self.packing = Packing(topology, places, 4 * packed + widths[-1], 4 * packed + np.arange(widths[-1]))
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
