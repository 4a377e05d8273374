"""The `fused_tensor` engine: the host's side of cl/fused_tensor.cl."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np

from encogpy.engines.base import Declined, Job
from encogpy.engines.defines import require_compilable, shape_defines
from encogpy.engines.opencl import require_tensor_cores, takes_half
from encogpy.engines.packing import Packing, ceil_div
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.model.topology import Layer, Topology
from encogpy.runtime.devices import Device, limits_of

_BLOCK_BYTES = 512
_MOST_PATCH = 8
# An item has 255 registers. The estimate below leaves this many for addresses and the like.
_SPARE_REGISTERS = 36


def _blocks(width: int) -> int:
    return ceil_div(width, 16)


@dataclass(frozen=True)
class Patches:
    """How the warps share a layer's gradient: see the struct Layer in the kernel."""

    outputs: int
    inputs: int
    count: int
    splits: int

    @property
    def registers(self) -> int:
        return 8 * self.outputs * self.inputs + 4

    @property
    def cycles(self) -> float:
        """For each slab. Local memory serves a block in 4 cycles, and a warp multiplies two in 12."""
        return max(4 * self.count * (self.outputs + self.inputs), 16 * self.outputs * self.inputs / self.splits)


@dataclass(frozen=True)
class Plan:
    warps: int
    slabs: int
    patches: tuple[Patches, ...]
    local_bytes: int
    groups_per_unit: int


def _ways_to_patch(layer: Layer, warps: int, tile_slabs: int) -> Iterator[Patches]:
    down, across = _blocks(layer.outputs), _blocks(layer.inputs)
    for outputs, inputs in product(range(1, min(down, _MOST_PATCH) + 1), range(1, min(across, _MOST_PATCH) + 1)):
        if (count := ceil_div(down, outputs) * ceil_div(across, inputs)) <= warps:
            splits = max(n for n in range(1, warps // count + 1) if tile_slabs % n == 0)
            yield Patches(outputs, inputs, count, splits)


def _counts(topology: Topology) -> tuple[int, int, int]:
    """The blocks of weights, of biases, and in a slab."""
    sizes = list(map(_blocks, topology.sizes))
    weights = sum(_blocks(layer.inputs) * _blocks(layer.outputs) for layer in topology.layers)
    return weights, sum(sizes[1:]), 2 * sum(sizes) - sizes[-1]


def plan(topology: Topology, warps: int, slabs: int, groups_per_unit: int, local_memory: int) -> Plan | None:
    """Fit a network into this shape of group, with the largest patches that the registers allow."""
    weights, biases, slab = _counts(topology)
    # A patch at a layer's edge reads past the last slab.
    working = (weights + warps * slabs * slab + _MOST_PATCH) * _BLOCK_BYTES + (biases + 1) * 64
    local_bytes = max(working, weights * 2 * _BLOCK_BYTES + biases * 64)
    ways = [list(_ways_to_patch(layer, warps, warps * slabs)) for layer in topology.layers]
    if not all(ways) or groups_per_unit * (local_bytes + 1152) > local_memory + 1024:
        return None

    sizes = list(map(_blocks, topology.sizes))
    in_flight = slabs * (12 * max(sizes[1:]) + 8 * sizes[-1]) + _SPARE_REGISTERS
    free = min(255, 65536 // (32 * warps * groups_per_unit)) - in_flight
    # Registers are priced ever higher, until the layers' choices fit.
    for price in (0.01, 0.1, 0.3, 1, 2, 4, 8, 1000):
        patches = tuple(min(options, key=lambda way: way.cycles + price * way.registers) for options in ways)
        if sum(way.registers for way in patches) <= free:
            return Plan(warps, slabs, patches, local_bytes, groups_per_unit)
    return None


# Warps in a group, slabs for each, and groups on a compute unit: fastest first, for many rows.
_GROUP_SHAPES = ((4, 2, 3), (4, 1, 3), (4, 1, 2), (8, 1, 1), (6, 1, 1), (4, 1, 1))


class FusedTensorEngine(SingleKernelEngine):
    name = "fused_tensor"
    _operations_per_cycle = 128

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Callable[[], Self]]:
        require_compilable(job)
        require_tensor_cores(device, job)
        if not takes_half(job):
            raise Declined("runs only in half precision, on inputs within its range")
        limits = limits_of(device)
        for warps, slabs, groups in _GROUP_SHAPES:
            has_rows = slabs == 1 or job.rows >= 16 * warps * slabs * groups * limits.compute_units
            if has_rows and (fitted := plan(job.topology, warps, slabs, groups, limits.hidden_local_memory)):
                yield partial(cls, device, job, fitted)
                return
        raise Declined("cannot hold this network's gradient in registers, or its rows in local memory")

    def __init__(self, device: Device, job: Job, fitted: Plan) -> None:
        topology = job.topology
        weight_blocks, bias_blocks, slab_blocks = _counts(topology)
        fields, places = [], []
        weights = biases = held = first_warp = source = 0
        place = 2 * _blocks(topology.sizes[0])
        for index, (layer, patches) in enumerate(zip(topology.layers, fitted.patches, strict=True)):
            down, across = _blocks(layer.outputs), _blocks(layer.inputs)
            j, k = np.ogrid[: layer.outputs, : layer.inputs + 1]
            quarter = j // 8 % 2 + k // 8 % 2 * 2
            in_block = (weights + j // 16 * across + k // 16) * 256 + quarter * 64 + j % 8 * 8 + k % 8
            as_bias = weight_blocks * 256 + (biases + j // 16) * 16 + j % 8 // 2 * 4 + j // 8 % 2 * 2 + j % 2
            places.append(np.where(k < layer.inputs, in_block, as_bias))
            fields.append(
                {
                    **{"index": index, "weights": weights, "biases": biases},
                    **{"from": source, "deltas": place, "to": place + down},
                    **{"patch_outputs": patches.outputs, "patch_inputs": patches.inputs, "splits": patches.splits},
                    **{"held": held, "first_warp": first_warp},
                }
            )
            weights, biases, held = weights + down * across, biases + down, held + patches.outputs * patches.inputs
            first_warp = (first_warp + patches.count * patches.splits) % fitted.warps
            source, place = place + down, place + 2 * down

        packing = Packing(topology, places, weight_blocks * 256 + bias_blocks * 16)
        super().__init__(device, job, packing, half=True, input_multiple=16)
        limits = self.queue.limits
        self._tile_rows = 16 * fitted.warps * fitted.slabs
        self._most_groups = limits.compute_units * fitted.groups_per_unit
        defines = {
            **{"HALF": 1, "VECTOR": 1, "CAPABILITY": limits.nvidia_capability},
            **{"SLABS": fitted.slabs, "LOCAL_ROWS": fitted.local_bytes // 16},
            **{"PACKED_SIZE": packing.size, "WEIGHT_BLOCKS": weight_blocks, "BIAS_BLOCKS": bias_blocks},
            **{"SLAB_BLOCKS": slab_blocks, "HELD_BLOCKS": held, "LAYER_COUNT": len(fields)},
            "MOST_BLOCKS": max(map(_blocks, topology.sizes)),
            "MOST_PATCH": max(max(patches.outputs, patches.inputs) for patches in fitted.patches),
            "MOST_SPLITS": max(patches.splits for patches in fitted.patches),
            **shape_defines(job, fields),
        }
        self._build(defines, 32 * fitted.warps, limits.hidden_local_memory)
