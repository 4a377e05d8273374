"""The `fused_gpu` engine: the host's side of cl/fused_gpu.cl."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np

from encogpy.engines.base import Declined, Job
from encogpy.engines.defines import require_compilable, shape_defines
from encogpy.engines.gpu_tiling import Tiling, packing_of, tile
from encogpy.engines.opencl import ROWS_PER_GROUP, OpenCLEngine, Pass, real_type
from encogpy.engines.packing import ceil_div
from encogpy.engines.records import Mode
from encogpy.engines.reduction import MEMBERS, Sums
from encogpy.runtime.devices import Device, Limits, limits_of
from encogpy.runtime.queue import Launch

# Bytes of gradient that an item may keep in registers.
_HELD_BYTES = 576
# The cycles that a tile spends waiting for its rows and at barriers, if nothing else hides them.
_TILE_LATENCY = 2500


class FusedGpuEngine(OpenCLEngine):
    name = "fused_gpu"

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Callable[[], Self]]:
        require_compilable(job)
        if device.kind == "cpu":
            # Besides being slow there, PoCL 3.1 compiles its barriers into a wrong gradient.
            raise Declined("runs only on GPUs")
        limits = limits_of(device)
        fitted = ((_best_tiling(job, limits, memory, size), memory) for memory, size in limits.attempts())
        tilings = [(tiling, memory) for tiling, memory in fitted if tiling]
        if not tilings:
            raise Declined(f"cannot fit a tile of this network's rows in the local memory of {device}")
        for tiling, memory in tilings:
            yield partial(cls, device, job, tiling, memory)

    def __init__(self, device: Device, job: Job, tiling: Tiling, local_memory: int) -> None:
        super().__init__(device, job, packing_of(job.topology), input_multiple=4)
        limits = self.queue.limits
        self._tile_rows = tiling.tile_rows
        copies = limits.largest_buffer // 4 // (self.packing.size * self.real.itemsize)
        self._groups = max(1, min(copies, limits.compute_units * _groups_per_unit(tiling, job, local_memory)))
        defines = {
            "DOUBLE": self.real == np.float64,
            "VECTOR": 1,
            "GROUP_SIZE": tiling.group_size,
            "TILE_ROWS": tiling.tile_rows,
            "PACKED_SIZE": self.packing.size,
            "LOCAL_QUADS": tiling.local_quads,
            "WEIGHTS_AT": tiling.weights_at,
            "HELD_QUADS": tiling.held_quads,
            "MOST_ROUNDS": tiling.most_rounds,
            **shape_defines(job, tiling.layers),
        }
        self._kernel = self.queue.kernel("fused_gpu.cl", self.name, defines, tiling.group_size, local_memory)

    @property
    def _most_rows(self) -> int:
        return self._groups * ROWS_PER_GROUP

    def _chunk(self, work: Pass) -> tuple[list[Launch], Sums]:
        groups = min(self._groups, ceil_div(work.count, self._tile_rows))
        sums = self.reduction.partial_sums(groups, groups if work.mode == Mode.GRADIENT else 0)
        return [self._kernel.launch(groups, MEMBERS, *self._arguments(work, sums))], sums


def _quad_bytes(job: Job) -> int:
    return 4 * real_type(job.precision).itemsize


def _groups_per_unit(tiling: Tiling, job: Job, local_memory: int) -> int:
    """How many groups share a compute unit, by their local memory and a register file of 256 KB."""
    registers = tiling.group_size * (tiling.held_quads + 20) * _quad_bytes(job)
    return max(1, min(4, local_memory // (tiling.local_quads * _quad_bytes(job) + 1024), (1 << 18) // registers))


def _best_tiling(job: Job, limits: Limits, local_memory: int, group_size: int) -> Tiling | None:
    def cycles(tiling: Tiling) -> float:
        tiles_per_unit = ceil_div(ceil_div(job.rows, tiling.tile_rows), limits.compute_units)
        sharing = min(tiles_per_unit, _groups_per_unit(tiling, job, local_memory))
        return tiles_per_unit * (tiling.cycles + _TILE_LATENCY / sharing)

    candidates = (
        tile(job.topology, group_size, tile_rows, near_weights, _HELD_BYTES // _quad_bytes(job))
        for tile_rows in (4, 8, 16, 32, 64, 128, 256)
        for near_weights in (True, False)
    )
    fitting = [tiling for tiling in candidates if tiling.local_quads * _quad_bytes(job) <= local_memory - 64]
    return min(fitting, key=cycles, default=None)
