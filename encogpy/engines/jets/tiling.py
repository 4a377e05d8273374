"""Where a tile of cl/jets/layers.cl keeps its values, and how a group shares it out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from encogpy.engines.engine import Job
from encogpy.engines.jets.defines import kinds_of
from encogpy.nn.equations.terms import JetLoss
from encogpy.nn.topology import Topology
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.programs import Defines
from encogpy.runtime.reals import real_type, vector_width
from encogpy.support.rounding import ceil_div, power_of_two_within

# The vectors of rows in a tile: on a CPU, in a GPU's scratch, and in its local memory.
_CPU_COLUMNS, _SCRATCH_COLUMNS, _LOCAL_COLUMNS = 4, 32, (16, 8)
# The sums that a GPU's item keeps in registers, beside those of a CPU with 16 and with 32 of them.
_GPU_SUMS, _NARROW_CPU_SUMS, _WIDE_CPU_SUMS = 20, 12, 24
# The groups that should share a GPU's compute unit.
_LEAST_SHARING, _MOST_SHARING = 2, 4
_LOCAL_GROUP_SIZE, _SCRATCH_GROUP_SIZES = 128, (256, 32, 1)


@dataclass(frozen=True)
class Tiling:
    """With `local_memory`, the tile lies there. `sharing` groups run on a compute unit together."""

    group_size: int
    vector: int
    columns: int
    neuron_block: int
    weight_block: int
    sharing: int
    local_memory: int | None = None

    def defines(self, places: int) -> Defines:
        return {
            "VECTOR": self.vector,
            "COLUMNS": self.columns,
            "NEURON_BLOCK": self.neuron_block,
            "WEIGHT_BLOCK": self.weight_block,
            "LOCAL_PLACES": places if self.local_memory else 0,
        }


def layers_of(topology: Topology, loss: JetLoss) -> tuple[list[dict[str, int]], int]:
    """The kernel's Layers, and the places that they take in all."""
    channels = len(loss.channels)
    # The Jacobian goes down once for each residual of a row, and needs the sums each time.
    keeps_sums = max(loss.residual_counts) > 1
    layers, source, end = [], 0, topology.sizes[0] * channels
    for layer in topology.layers:
        size = layer.outputs * channels
        sizes = {"inputs": layer.inputs, "outputs": layer.outputs, "weights": layer.offset}
        kind = kinds_of(topology).index(layer.activation)
        deltas = end + (1 + keeps_sums) * size
        places = {"from": source, "to": end, "sums": end + size, "deltas": deltas, "slopes": deltas + size}
        layers.append({**sizes, "kind": kind, **places})
        source, end = end, deltas + size + 3 * layer.outputs
    return layers, end


def tilings_for(device: Device, job: Job) -> Iterator[Tiling]:
    """Yield the tilings that the device might run, the fastest first."""
    assert isinstance(job.loss, JetLoss)
    limits, real, channels = limits_of(device), real_type(job.precision), len(job.loss.channels)
    if device.kind == "cpu":
        sums, weight_block = (_WIDE_CPU_SUMS, 4) if limits.vector_width >= 16 else (_NARROW_CPU_SUMS, 3)
        vector = vector_width(limits.vector_width, real)
        yield Tiling(1, vector, _CPU_COLUMNS, max(1, min(sums // channels, 6)), weight_block, 1)
        return
    largest_block = max(1, min(_GPU_SUMS // channels, 3))
    places = layers_of(job.topology, job.loss)[1]
    largest_group = min(limits.group_size, job.largest_group)
    size = power_of_two_within(min(largest_group, _LOCAL_GROUP_SIZE))
    for memory, columns in product(limits.local_memories, _LOCAL_COLUMNS):
        taken = (places * columns + size) * real.itemsize + 1024
        if taken <= memory and (sharing := limits.unit_local_memory // taken) >= _LEAST_SHARING:
            block = min(largest_block, ceil_div(max(job.topology.sizes[1:]) * columns, size))
            yield Tiling(size, 1, columns, block, 2, min(sharing, _MOST_SHARING), memory)
    for size in _SCRATCH_GROUP_SIZES:
        if size <= largest_group:
            yield Tiling(size, 1, _SCRATCH_COLUMNS, largest_block, 2, _MOST_SHARING)
