"""A network as the tables of cl/minibatch/minibatch_gpu.cl and cl/minibatch/embedding_gpu.cl, and where its weights lie."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.packing import Packing
from encogpy.engines.structs import struct_type
from encogpy.nn.encoders.input_stage import MIXES, InputStage
from encogpy.nn.topology import Topology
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
    """For each layer, and last for the stage's parameters."""
    quads, parameters = (
        [ceil_div(width, 4) for width in topology.widths],
        topology.weight_count - topology.layer_weight_count,
    )
    counts = [ceil_div(below, block) * ceil_div(own, _TILE_QUADS) for below, own in pairwise(quads)]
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
                packed, unit = packed + (4 * below.quads + 1) * quads, unit + width
        self.packing = Packing(topology, places, 4 * packed + widths[-1], 4 * packed + np.arange(widths[-1]))
        self.stage_tables: list[NDArray[Any]] = [np.zeros(0, np.int32)] * 2
        if topology.stage:
            self.stage_tables = _stage_tables(topology.stage, real, ungated=self.scratch_quads)
            self.scratch_quads += self.layers[0].quads


@np.errstate(over="ignore")
def _stage_tables(stage: InputStage, real: np.dtype[Any], ungated: int) -> list[NDArray[Any]]:
    count, mixes = len(stage.centers), stage.wave_features
    lengths = (count, len(stage.flagged), MIXES * len(stage.waved), len(stage.ramp_columns))
    features = np.zeros(
        stage.width,
        struct_type((real, "center inverse_scale low inverse_width gain mean"), (np.int32, "kind source index")),
    )
    features["center"], features["inverse_scale"] = stage.centers[stage.columns], 1 / stage.scales[stage.columns]
    features["kind"], features["source"] = np.repeat(np.arange(4), lengths), stage.columns
    features["index"][mixes], ramps = np.arange(lengths[2]), features[mixes.stop :]
    ramps["low"], ramps["inverse_width"] = stage.ramp_lows, 1 / (stage.ramp_highs - stage.ramp_lows)
    ramps["gain"], ramps["mean"] = stage.ramp_gains, stage.ramp_means
    header = [stage.width, count, len(stage.waved), stage.waves, stage.gate_count, mixes.start, ungated]
    return [np.array(header, np.int32), features]
