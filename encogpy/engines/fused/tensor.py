"""The `fused_tensor` engine: the host's side of cl/fused/fused_tensor.cl."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.costs import fused_schedule
from encogpy.engines.data.rows import UPLOAD_ROWS
from encogpy.engines.defines import require_compilable, shape_defines
from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.fused.tensor_tiling import GroupShape, TensorTiling, block_counts, blocks, tile
from encogpy.engines.opencl import Pass, require_tensor_cores
from encogpy.engines.packing import Packing
from encogpy.engines.persistent import Arguments
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.nn.features import Feature
from encogpy.runtime.devices import Device, Limits, limits_of
from encogpy.support.arrays import Integers
from encogpy.support.rounding import ceil_div

# Fastest first, for many rows.
_HALF_SHAPES = (
    GroupShape(warps=4, slabs=2, groups_per_unit=3),
    GroupShape(warps=4, slabs=1, groups_per_unit=3),
    GroupShape(warps=4, slabs=1, groups_per_unit=2),
    GroupShape(warps=8, slabs=1, groups_per_unit=1),
    GroupShape(warps=6, slabs=1, groups_per_unit=1),
    GroupShape(warps=4, slabs=1, groups_per_unit=1),
    GroupShape(warps=4, slabs=1, groups_per_unit=2, in_turn=True),
    GroupShape(warps=2, slabs=1, groups_per_unit=4, in_turn=True),
)
_FLOAT_SHAPES = (
    GroupShape(warps=4, slabs=1, groups_per_unit=3),
    GroupShape(warps=4, slabs=1, groups_per_unit=3, in_turn=True),
    GroupShape(warps=4, slabs=1, groups_per_unit=2),
    GroupShape(warps=4, slabs=1, groups_per_unit=2, in_turn=True),
    GroupShape(warps=8, slabs=1, groups_per_unit=1),
    GroupShape(warps=8, slabs=1, groups_per_unit=1, in_turn=True),
    GroupShape(warps=4, slabs=1, groups_per_unit=1, in_turn=True),
    GroupShape(warps=2, slabs=1, groups_per_unit=4, in_turn=True),
)
# What a compute unit takes for a product of two blocks of floats.
_PRODUCT_CYCLES = 35
# What it takes for a slab, beside the products.
_SLAB_CYCLES = 160
# What a group takes to start, and for each weight to load it and store its gradient.
_START_CYCLES = 6000
_WEIGHT_CYCLES = 1.0
# Halves need one product where floats need three, and no splitting.
_HALF_SPEEDUP = 4.5
# The activations that cl/fused/tensor_operands.cl computes for two halves at once, by its codes.
_IN_PAIRS = {"tanh": 1, "relu": 2}


class FusedTensorEngine(SingleKernelEngine):
    """A narrow network in one kernel on tensor cores, with its gradient held in registers."""

    name = "fused_tensor"
    supports = frozenset({Feature.DROPOUT})
    _operations_per_cycle = 128

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device.is_gpu_like and limits_of(device).has_tensor_cores

    @classmethod
    def precision_for(cls, device: Device, job: Job) -> str:
        return "half" if job.takes_half else "float32"

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        require_compilable(job)
        require_tensor_cores(device, job)
        limits = limits_of(device)

        def has_rows_for(fitted: TensorTiling) -> bool:
            warps, slabs, groups_per_unit, _ = fitted.shape
            return slabs == 1 or job.members * job.rows >= 16 * warps * slabs * groups_per_unit * limits.compute_units

        best = (next(filter(has_rows_for, _fitting(device, job, memory)), None) for memory in limits.local_memories)
        if not (distinct := {fitted.shape: fitted for fitted in best if fitted}):
            raise Declined("cannot hold this network's gradient in registers, or its rows in local memory")
        for fitted in distinct.values():
            yield Variant(partial(cls, device, job, fitted), _schedule(job, fitted, limits)[0])

    @classmethod
    def tilings(cls, device: Device, job: Job) -> dict[str, Variant]:
        limits = limits_of(device)
        return {
            str(fitted.shape): Variant(partial(cls, device, job, fitted), _schedule(job, fitted, limits)[0])
            for fitted in _fitting(device, job, limits.hidden_local_memory)
        }

    def __init__(self, device: Device, job: Job, fitted: TensorTiling) -> None:
        topology, shape, half = job.topology, fitted.shape, fitted.half
        weight_blocks, bias_blocks = block_counts(topology)
        x_width = 16 * blocks(topology.sizes[0])
        fields = []
        places = []
        weights = 0
        biases = 0
        for index, (layer, tiled) in enumerate(zip(topology.layers, fitted.layers, strict=True)):
            down, across = blocks(layer.outputs), blocks(layer.inputs)
            j, k = np.ogrid[: layer.outputs, : layer.inputs + 1]
            place = _place_in_block(j % 16, k % 16, half=half, reads_x=index == 0)
            in_block = (weights + j // 16 * across + k // 16) * 256 + place
            as_bias = weight_blocks * 256 + (biases + j // 16) * 16 + j % 8 // 2 * 4 + j // 8 % 2 * 2 + j % 2
            places.append(np.where(k < layer.inputs, in_block, as_bias))
            fields.append({"index": index, "weights": weights, "biases": biases, **tiled})
            fields[-1]["in_pairs"] = _IN_PAIRS.get(layer.activation.name, 0)
            weights = weights + down * across
            biases = biases + down
        if not half:
            fields[0]["inputs"] = x_width  # The kernel finds the columns of x all over a block.

        packing = Packing(topology, places, weight_blocks * 256 + bias_blocks * 16)
        super().__init__(
            device,
            job,
            packing,
            half=half,
            x_width=x_width,
            number_columns=2 - topology.sizes[-1] % 2,  # An even number of targets is loaded in pairs.
            arrange=_arranged if half else None,
        )
        limits = self.queue.limits
        copies = job.workspace // (packing.size * self.real.itemsize)
        self._tile_rows = 16 * shape.warps * shape.slabs
        self._most_groups = max(1, min(limits.compute_units * shape.groups_per_unit, copies) // job.members)
        defines = {
            "HALF": half,
            "VECTOR": 1,
            "IN_TURN": shape.in_turn,
            "SLABS": shape.slabs,
            "LOCAL_CHUNKS": fitted.local_bytes // 16,
            "PACKED_SIZE": packing.size,
            "WEIGHT_BLOCKS": weight_blocks,
            "BIAS_BLOCKS": bias_blocks,
            "SLAB_BLOCKS": fitted.slab_blocks,
            "HELD_BLOCKS": fitted.held_blocks,
            "LAYER_COUNT": len(fields),
            "MOST_BLOCKS": max(map(blocks, topology.sizes)),
            "MOST_PATCH": max(max(layer["patch_outputs"], layer["patch_inputs"]) for layer in fields),
            "MOST_SPLITS": max(layer["splits"] for layer in fields),
            **shape_defines(job, fields, self._first_target),
        }
        self._build("fused/fused_tensor.cl", defines, 32 * shape.warps, limits.hidden_local_memory)
        self._persistent_groups = _schedule(job, fitted, limits)[1]

    def _extra_arguments(self, groups: int, work: Pass) -> Arguments:
        return self._dropout_arguments(work)


def _fitting(device: Device, job: Job, memory: int) -> Iterator[TensorTiling]:
    """Yield a tiling for each shape of group that holds the network in this much local memory, fastest first."""
    unit_memory = limits_of(device).unit_local_memory
    for shape in _HALF_SHAPES if job.takes_half else _FLOAT_SHAPES:
        if fitted := tile(
            job.topology, shape, min(memory, (unit_memory + 1024) // shape.groups_per_unit - 1024), half=job.takes_half
        ):
            yield fitted


def _schedule(job: Job, fitted: TensorTiling, limits: Limits) -> tuple[float, int]:
    """Return the cycles of a step, as measured on an H100, and its groups if a persistent kernel takes it."""
    shape, units = fitted.shape, limits.compute_units
    sizes = list(map(blocks, job.topology.sizes))
    products = 3 * block_counts(job.topology)[0] - sizes[0] * sizes[1]
    slab_cycles = (_PRODUCT_CYCLES * products + _SLAB_CYCLES) / (_HALF_SPEEDUP if fitted.half else 1)
    tile_rows = 16 * shape.warps * shape.slabs

    def pass_by(groups: int) -> float:
        groups_per_unit = ceil_div(groups * job.members, units)
        tiles_per_unit = groups_per_unit * ceil_div(ceil_div(job.rows, tile_rows), groups)
        # With fewer than eight warps, a unit has nothing to do while they wait.
        crowding: float = max(1, 8 / shape.warps / min(groups_per_unit, shape.groups_per_unit)) ** 0.6
        passing = tiles_per_unit * shape.warps * shape.slabs * slab_cycles * crowding
        return _START_CYCLES + _WEIGHT_CYCLES * job.topology.weight_count + passing

    return fused_schedule(job, limits, tile_rows, 32 * shape.warps, shape.groups_per_unit, pass_by)


def _place_in_block(row: Integers, column: Integers, *, half: bool, reads_x: bool) -> Integers:
    """Where a weight lies in its block of 16 by 16, as cl/fused/tensor_operands.cl loads it."""
    if half:
        return (row // 8 + column // 8 * 2) * 64 + row % 8 * 8 + column % 8
    return (16 * row + (column if reads_x else column % 8 * 2 + column // 8)) ^ (row // 2 % 4 * 8)


def _arranged(x: NDArray[Any]) -> NDArray[Any]:
    """Reorder rows of halves into the 8 by 8 pieces that a warp loads."""
    return x.reshape(-1, UPLOAD_ROWS, x.shape[1] // 8, 8).swapaxes(1, 2)
