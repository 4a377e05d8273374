"""JᵀJ for Levenberg-Marquardt, summed over the rows a chunk at a time, so that memory does not grow with them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.rows import Segment
from encogpy.engines.engine import Engine, Job
from encogpy.engines.numpy_engine import inputs_of
from encogpy.engines.opencl import LoadedRows, OpenCLEngine
from encogpy.engines.reduction import Reduction
from encogpy.engines.wired.layer_table import any_network_defines
from encogpy.nn import reference
from encogpy.optim.lm.curvature_plan import CurvaturePlan
from encogpy.optim.lm.matrix import DeviceMatrix, Matrix, in_slot
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.gemm import Tiles, cpu_tiles, gpu_tiles
from encogpy.runtime.placing import first_working
from encogpy.runtime.queue import LAUNCH_SECONDS, Buffer, Launch
from encogpy.support.arrays import Floats, row_blocks
from encogpy.support.rounding import ceil_div, power_of_two_within, round_up

# Takes one member's weights, its number and a slot, and returns weights by weights. Matrices that are needed at the
# same time must have different slots, and slot 0 must be filled last.
Curvature: TypeAlias = Callable[[Floats, int, int], Matrix]

# What a chunk's factors should take. A CPU's are read back from its last-level cache.
_CPU_FACTOR_BYTES = 1 << 23
_GPU_FACTOR_BYTES = 1 << 28
# What the partial results may take, and so may the groups' scratch.
_WORKSPACE_BYTES = 1 << 27
# More rows than this in one float32 sum would begin to cost digits.
_ROWS_PER_PART = 2048
# Multiplications that a compute unit surely does in LAUNCH_SECONDS.
MULTIPLICATIONS_PER_LAUNCH = 1 << 31


def curvature_for(engine: Engine[Any], examples: Examples, rows: Any) -> Curvature:
    """Return the function that computes JᵀJ over the rows of all ranks, on the device where it can."""
    job = engine.job
    is_plain = examples.rows and not (job.topology.features or examples.lacks_targets)
    if isinstance(engine, OpenCLEngine) and is_plain:
        local = _device_curvature(engine, rows)
    else:
        local = partial(_host_curvature, job, examples)
    return local if job.ranks.size == 1 else lambda *given: job.ranks.total(np.asarray(local(*given)))


def _device_curvature(engine: OpenCLEngine, rows: LoadedRows) -> Curvature:
    limits = engine.queue.limits
    if engine.device.kind == "cpu":
        return _DeviceCurvature(engine, rows, cpu_tiles(limits.vector_width, engine.real)[0], 1)
    # Blocks of JᵀJ are small, and large tiles would lie half empty.
    sizes = dict.fromkeys(size for _, size in limits.attempts())
    offers = [(gpu_tiles(limits, engine.real, limits.local_memory, size), size) for size in sizes]
    attempts = [(next(tiles for tiles in offered if tiles.m <= 64), size) for offered, size in offers]
    return first_working(attempts, lambda attempt: _DeviceCurvature(engine, rows, *attempt))


def _host_curvature(job: Job, rows: Examples, weights: Floats, member: int, slot: int) -> Floats:
    total = np.zeros((len(weights), len(weights)))
    x = inputs_of(job.topology, weights, rows, rows.rows)
    # A block has a thousand rows at least, or adding up the blocks would take longer than their products.
    for block in row_blocks(0, rows.rows, min(len(weights), 512)):
        values = x(block), rows.y(block), rows.row_weights(block, member)
        total += reference.curvature(job.topology, job.loss, weights, values)
    total[job.topology.fixed] = total[:, job.topology.fixed] = 0
    return total


class _DeviceCurvature:
    """The host's side of cl/lm/curvature_factors.cl and cl/lm/curvature_products.cl."""

    def __init__(self, engine: OpenCLEngine, rows: LoadedRows, tiles: Tiles, group_size: int) -> None:
        queue, real, topology = engine.queue, engine.real, engine.job.topology
        limits = queue.limits
        on_cpu = engine.device.kind == "cpu"
        plan = CurvaturePlan(topology, tiles)
        self._engine, self._queue, self._rows = engine, queue, rows
        self._places = plan.places
        largest = min(limits.largest_buffer // 2, engine.job.workspace // 2)
        self._reduction = Reduction(queue, real, plan.size, 1, engine.job.largest_group)
        self._weights = queue.allocate(topology.weight_count, real)
        self._slots: dict[int, Buffer] = {}

        workspace = min(_WORKSPACE_BYTES, largest) // real.itemsize
        factor_bytes = _CPU_FACTOR_BYTES if on_cpu else _GPU_FACTOR_BYTES
        fitting_rows = min(factor_bytes, largest) // (len(plan.factors) * real.itemsize)
        scratch_per_row = plan.neurons * (topology.sizes[-1] + 1)
        vector = self._reduction.vector if on_cpu else 1
        tile_rows = max(16, power_of_two_within(min(8 * vector if on_cpu else 32, workspace // scratch_per_row)))
        self._tile_rows = tile_rows
        units = limits.compute_units
        self._most_groups = max(1, min(4 * units, workspace // (scratch_per_row * tile_rows)))

        busy_parts = units if on_cpu else ceil_div(4 * units, len(plan.patches))
        parts = max(1, min(busy_parts, workspace // plan.size, ceil_div(rows.count, 64)))
        work = plan.size + int(plan.factors["outputs"].sum()) + topology.sizes[-1] * topology.weight_count
        most_rows = min(
            max(fitting_rows, 64 * parts), parts * _ROWS_PER_PART, units * MULTIPLICATIONS_PER_LAUNCH // work
        )
        self._chunk_rows = round_up(ceil_div(rows.count, ceil_div(rows.count, max(1, most_rows))), tile_rows)
        self._seconds = LAUNCH_SECONDS * self._chunk_rows * work / (units * MULTIPLICATIONS_PER_LAUNCH)
        # An odd multiple of a cache line keeps the factors from falling on the same sets.
        capacity = self._chunk_rows | 16
        factor_rows = queue.allocate(len(plan.factors) * capacity, real)
        self._most_groups = min(self._most_groups, self._chunk_rows // tile_rows)

        shape = {"VECTOR": vector, "GROUP_SIZE": group_size, "COLUMNS": tile_rows // vector}
        defines = {"DOUBLE": real == np.float64, "HALF": False}
        self._factors = queue.kernel(
            "lm/curvature_factors.cl",
            "curvature_factors",
            {**defines, **shape, **any_network_defines(engine.job)},
            group_size,
        )
        self._factor_arguments = (
            *(*plan.table.uploaded(queue, real), plan.neurons),
            queue.allocate(self._most_groups * scratch_per_row * tile_rows, real),
            *(len(plan.factors), queue.upload(plan.factors), capacity, factor_rows),
        )
        self._products = queue.kernel(
            "lm/curvature_products.cl", "curvature_products", {**defines, **tiles.defines}, tiles.group_size
        )
        self._sums = self._reduction.partial_sums(0, parts)
        patches = pack_structs(declared_struct("lm/curvature_products.cl", "Patch"), plan.patches)
        self._patches = len(patches), queue.upload(patches)
        self._product_arguments = (capacity, factor_rows, plan.size, self._sums.gradients)

    def _launches(self, segment: Segment, first: int, weight_set: int) -> list[Launch]:
        rows = segment.rows
        count = min(self._chunk_rows, segment.count - first)
        tile_count = ceil_div(count, self._tile_rows)
        depth = tile_count * self._tile_rows
        span = (
            *(segment.first + first, count, rows.count, weight_set),
            *(rows.x, self._engine.x_width, rows.row_weights or self._weights, self._weights),
        )
        groups = self._patches[0] * self._sums.parts
        return [
            self._factors.launch(min(self._most_groups, tile_count), 1, *span, *self._factor_arguments),
            self._products.launch(groups, 1, *self._patches, depth, *self._product_arguments),
            replace(self._reduction.fold(self._sums, restart=segment.is_start and not first), seconds=self._seconds),
        ]

    def __call__(self, weights: Floats, member: int, slot: int) -> DeviceMatrix:
        self._queue.write(self._weights, weights)
        weight_set = min(member, self._rows.weight_sets - 1)
        for segment in self._engine.segments(self._rows, 0, self._rows.count):
            for first in range(0, segment.count, self._chunk_rows):
                self._queue.run(self._launches(segment, first, weight_set))
        return in_slot(self._queue, self._reduction.totals.gradients, self._places, self._slots, slot)
