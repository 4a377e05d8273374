"""The `fused_tensor` engine: the host's side of cl/fused/fused_tensor.cl."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.data.rows import UPLOAD_ROWS
from encogpy.engines.defines import require_compilable, shape_defines
from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.fused.tensor_tiling import TensorTiling, block_counts, blocks, tile
from encogpy.engines.opencl import require_tensor_cores, takes_half
from encogpy.engines.packing import Packing
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.runtime.devices import Device, limits_of

# Warps in a group, slabs for each, and groups on a compute unit: fastest first, for many rows.
_GROUP_SHAPES = ((4, 2, 3), (4, 1, 3), (4, 1, 2), (8, 1, 1), (6, 1, 1), (4, 1, 1))


class FusedTensorEngine(SingleKernelEngine):
    name = "fused_tensor"
    _operations_per_cycle = 128

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        require_compilable(job)
        require_tensor_cores(device, job)
        if not takes_half(job):
            raise Declined("runs only in half precision, on inputs within its range")
        limits = limits_of(device)
        for warps, slabs, groups in _GROUP_SHAPES:
            has_rows = slabs == 1 or job.members * job.rows >= 16 * warps * slabs * groups * limits.compute_units
            if has_rows and (fitted := tile(job.topology, warps, slabs, groups, limits.hidden_local_memory)):
                yield Variant(partial(cls, device, job, fitted))
                return
        raise Declined("cannot hold this network's gradient in registers, or its rows in local memory")

    def __init__(self, device: Device, job: Job, fitted: TensorTiling) -> None:
        topology = job.topology
        weight_blocks, bias_blocks, slab_blocks = block_counts(topology)
        fields, places, shares = [], [], fitted.sharing.layers
        weights = biases = source = 0
        place = 2 * blocks(topology.sizes[0])
        for index, (layer, patches) in enumerate(zip(topology.layers, shares, strict=True)):
            down, across = blocks(layer.outputs), blocks(layer.inputs)
            j, k = np.ogrid[: layer.outputs, : layer.inputs + 1]
            quarter = j // 8 % 2 + k // 8 % 2 * 2
            in_block = (weights + j // 16 * across + k // 16) * 256 + quarter * 64 + j % 8 * 8 + k % 8
            as_bias = weight_blocks * 256 + (biases + j // 16) * 16 + j % 8 // 2 * 4 + j // 8 % 2 * 2 + j % 2
            places.append(np.where(k < layer.inputs, in_block, as_bias))
            fields.append({"index": index, "weights": weights, "biases": biases, **patches})
            fields[-1].update({"from": source, "deltas": place, "to": place + down})
            weights, biases = weights + down * across, biases + down
            source, place = place + down, place + 2 * down

        packing = Packing(topology, places, weight_blocks * 256 + bias_blocks * 16)
        super().__init__(device, job, packing, half=True, x_width=16 * blocks(topology.sizes[0]), arrange=_arranged)
        limits, copies = self.queue.limits, job.workspace // (packing.size * self.real.itemsize)
        self._tile_rows = 16 * fitted.warps * fitted.slabs
        self._most_groups = max(1, min(limits.compute_units * fitted.groups_per_unit, copies) // job.members)
        defines = {
            **{"HALF": 1, "VECTOR": 1},
            **{"SLABS": fitted.slabs, "LOCAL_ROWS": fitted.local_bytes // 16},
            **{"PACKED_SIZE": packing.size, "WEIGHT_BLOCKS": weight_blocks, "BIAS_BLOCKS": bias_blocks},
            **{"SLAB_BLOCKS": slab_blocks, "HELD_BLOCKS": max(fitted.sharing.held), "LAYER_COUNT": len(fields)},
            "MOST_BLOCKS": max(map(blocks, topology.sizes)),
            "MOST_PATCH": max(max(share["patch_outputs"], share["patch_inputs"]) for share in shares),
            "MOST_SPLITS": max(share["splits"] for share in shares),
            **shape_defines(job, fields),
        }
        self._build("fused/fused_tensor.cl", defines, 32 * fitted.warps, limits.hidden_local_memory)


def _arranged(x: NDArray[Any]) -> NDArray[Any]:
    return x.reshape(-1, UPLOAD_ROWS, x.shape[1] // 8, 8).swapaxes(1, 2)
