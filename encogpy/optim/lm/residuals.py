"""What Levenberg-Marquardt needs of a loss on derivatives: JᵀJ, and how the residuals bend along a step.

Only a chunk of J exists at a time, so memory does not grow with points times weights.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Job
from encogpy.engines.jets.engine import JetsEngine
from encogpy.engines.opencl import LoadedRows
from encogpy.engines.reduction import Reduction
from encogpy.nn.equations import reference
from encogpy.nn.equations.terms import JetLoss, spans_of
from encogpy.optim.lm.curvature import MULTIPLICATIONS_PER_LAUNCH
from encogpy.optim.lm.curvature_plan import FIRST_RESULT
from encogpy.optim.lm.matrix import Matrix, in_slot
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.gemm import Tiles, cpu_tiles, gpu_tiles, tensor_tiles
from encogpy.runtime.placing import first_working
from encogpy.runtime.queue import LAUNCH_SECONDS, Buffer
from encogpy.support.arrays import Floats, row_blocks
from encogpy.support.rounding import ceil_div, round_up

# What a chunk of J should take. A CPU's is read back from its last-level cache.
_CPU_CHUNK_BYTES, _GPU_CHUNK_BYTES = 1 << 24, 1 << 27
# The residuals' bend is measured over this share of a step. cl/jets/residuals.cl has the same value.
PROBE = 0.5


class HostResiduals:
    def __init__(self, job: Job, examples: Examples) -> None:
        assert isinstance(job.loss, JetLoss)
        self._topology, self._loss, self._examples = job.topology, job.loss, examples

    def _blocks(self, member: int) -> Iterator[reference.Block]:
        rows = self._examples
        for block in row_blocks(0, rows.rows, 512):
            yield rows.x(block), rows.y(block), rows.row_weights(block, member)

    def curvature(self, weights: Floats, member: int, slot: int) -> Matrix:
        """As `Curvature` describes."""
        total = np.zeros((len(weights), len(weights)))
        for block in self._blocks(member):
            total += reference.curvature(self._topology, self._loss, weights, block)
        total[self._topology.fixed] = total[:, self._topology.fixed] = 0
        return total

    def bending(self, weights: Floats, steps: Floats, member: int) -> Floats:
        """Jᵀ times the residuals' second difference, over the PROBE of each step."""
        totals = np.zeros(steps.shape)
        for block in self._blocks(member):
            totals += [reference.bending(self._topology, self._loss, weights, step, block) for step in PROBE * steps]
        return totals


class DeviceResiduals:
    """The host's side of cl/jets/residuals.cl. cl/lm/curvature_products.cl takes the chunks of J as its factors."""

    def __init__(self, engine: JetsEngine, examples: Examples, rows: LoadedRows, tiles: Tiles, at_once: int) -> None:
        queue, real, topology = engine.queue, engine.real, engine.job.topology
        self._engine, self._queue, self._rows, self._at_once = engine, queue, rows, at_once
        self._spans = spans_of(examples.data.y)
        count, units = topology.weight_count, queue.limits.compute_units
        stride = round_up(count, tiles.vector)
        size = round_up(FIRST_RESULT + count * stride, 16)
        # Each strip of columns, from the diagonal down.
        patches = [
            {"left": m, "rows": min(tiles.m, count - m), "right": n, "columns": min(tiles.n, count - n)}
            | {"to": FIRST_RESULT + m * stride + n, "stride": stride}
            for n in range(0, count, tiles.n)
            for m in range(n, count, tiles.m)
        ]
        i, j = np.ogrid[:count, :count]
        self._places = (FIRST_RESULT + np.maximum(i, j) * stride + np.minimum(i, j)).astype(np.int32)
        self._places[topology.fixed] = self._places[:, topology.fixed] = 0

        largest = min(queue.limits.largest_buffer, engine.job.workspace) // 2
        chunk_bytes = min(_CPU_CHUNK_BYTES if engine.device.kind == "cpu" else _GPU_CHUNK_BYTES, largest)
        depth = min(chunk_bytes // (count * real.itemsize), 2 * units * MULTIPLICATIONS_PER_LAUNCH // count**2)
        counts = engine.loss.residual_counts
        needed = sum(counts[term] * round_up(stop - start, engine.tile_rows) for term, start, stop in self._spans)
        # Chunks are of nearly equal size.
        depth = ceil_div(needed, ceil_div(needed, max(depth, 1)))
        self._depth = round_up(max(depth, max(counts) * engine.tile_rows), engine.tile_rows)
        # An odd multiple of a cache line keeps the weights' lines from falling on the same sets.
        self._capacity = self._depth | 16
        self._jacobian = queue.allocate(count * self._capacity, real)
        self._reduction = Reduction(queue, real, size, 1, engine.job.largest_group)
        parts = max(1, min(ceil_div(max(2, tiles.sharing) * units, len(patches)), largest // (size * real.itemsize)))
        self._sums = self._reduction.partial_sums(0, parts)
        self._patches = (
            len(patches),
            queue.upload(pack_structs(declared_struct("lm/curvature_products.cl", "Patch"), patches)),
        )
        self._size, self._seconds_per_row = size, LAUNCH_SECONDS * count**2 / (2 * units * MULTIPLICATIONS_PER_LAUNCH)
        defines = {"DOUBLE": real == np.float64, "HALF": False, **tiles.defines}
        self._products = queue.kernel(
            "lm/curvature_products.cl",
            "curvature_products",
            defines,
            tiles.group_size,
            queue.limits.hidden_local_memory,
        )
        self._write_jacobian, self._probe, self._bend = map(engine.residual_kernel, ("jacobian", "probe", "bending"))
        self._steps = queue.allocate(at_once * count, real)
        self._sent: Floats | None = None
        self._weights = queue.allocate((1 + 2 * at_once) * engine.packing.size, real)
        self._gradients = Reduction(queue, real, engine.packing.size, at_once, engine.job.largest_group)
        self._slots: dict[int, Buffer] = {}

    def curvature(self, weights: Floats, member: int, slot: int) -> Matrix:
        """As `Curvature` describes. The terms share a chunk, because each product rewrites the whole matrix."""
        engine, filled, is_first = self._engine, 0, True
        self._send(weights)
        for term, start, stop in self._spans:
            used = engine.loss.residual_counts[term]
            for segment in engine.segments(self._rows, start, stop):
                first, end = segment.first, segment.first + segment.count
                while first < end:
                    if filled + used * engine.tile_rows > self._depth:
                        self._add_products(filled, restart=is_first)
                        filled, is_first = 0, False
                    room = (self._depth - filled) // (used * engine.tile_rows) * engine.tile_rows
                    piece = replace(segment, first=first, count=min(room, end - first))
                    groups, count, arguments = next(engine.chunks(piece, room, self._weights, member))
                    depth = round_up(count, engine.tile_rows)
                    place = used, filled, depth, self._capacity, self._jacobian
                    self._queue.run([self._write_jacobian.launch(groups, 1, *arguments, *place)])
                    first, filled = first + count, filled + used * depth
        self._add_products(filled, restart=is_first)
        return in_slot(self._queue, self._reduction.totals.gradients, self._places, self._slots, slot)

    def _add_products(self, depth: int, *, restart: bool) -> None:
        operands = depth, self._capacity, self._jacobian, self._size, self._sums.gradients
        products = self._products.launch(self._patches[0] * self._sums.parts, 1, *self._patches, *operands)
        fold = self._reduction.fold(self._sums, restart=restart)
        self._queue.run([products, replace(fold, seconds=depth * self._seconds_per_row)])

    def _send(self, weights: Floats) -> None:
        if self._sent is None or not np.array_equal(weights, self._sent):
            self._sent = None
            self._queue.start_writing(self._weights, weights)
            self._sent = weights

    def bending(self, weights: Floats, steps: Floats, member: int) -> Floats:
        """Jᵀ times the residuals' second difference, over the PROBE of each of `at_once` steps."""
        self._queue.start_writing(self._steps, steps)
        totals = self._queue.read(self.start_bending(weights, member, self._steps))
        return totals.reshape(len(steps), -1)[:, : len(weights)].astype(np.float64)

    def start_bending(self, weights: Floats, member: int, steps: Buffer) -> Buffer:
        """Queue the same for steps on the device, and return where the results will be. Rows may be padded."""
        engine, at_once, is_first = self._engine, self._at_once, True
        self._send(weights)
        sizes = len(weights), engine.packing.size, steps.count // at_once
        groups = ceil_div(len(weights), self._probe.group_size) if self._probe.group_size > 1 else 1
        self._queue.run([self._probe.launch(groups, at_once, *sizes, steps, self._weights)])
        for segment in engine.segments(self._rows, 0, self._rows.count):
            for groups, _, arguments in engine.chunks(segment, segment.count, self._weights, member, at_once):
                sums = self._gradients.partial_sums(0, groups)
                bend = self._bend.launch(groups, at_once, *arguments, sums.gradients)
                self._queue.run([bend, self._gradients.fold(sums, restart=is_first)])
                is_first = False
        return self._gradients.totals.gradients


def residuals_for(engine: Engine[Any], examples: Examples, rows: Any, at_once: int) -> HostResiduals | DeviceResiduals:
    """On the engine's own device. `bending` will get `at_once` steps."""
    if not isinstance(engine, JetsEngine):
        return HostResiduals(engine.job, examples)
    limits = engine.queue.limits
    if engine.device.kind == "cpu":
        return DeviceResiduals(engine, examples, rows, cpu_tiles(limits.vector_width, engine.real)[2], at_once)
    sizes = dict.fromkeys(size for _, size in limits.attempts())
    offers = [next(t for t in gpu_tiles(limits, engine.real, limits.local_memory, size) if t.m <= 64) for size in sizes]
    if engine.real == np.float64 and limits.has_float64_tensor_cores:
        offers.insert(0, next(t for t in tensor_tiles(limits, "float64", limits.hidden_local_memory) if t.m <= 64))
    return first_working(offers, lambda tiles: DeviceResiduals(engine, examples, rows, tiles, at_once))
