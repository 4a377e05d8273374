"""The `fused_cpu` engine: the host's side of cl/fused/fused_cpu.cl."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from encogpy.engines.costs import cpu_step_cycles, lanes_of
from encogpy.engines.cpu_teams import can_team, threads_for
from encogpy.engines.defines import needs_spare, require_compilable, shape_defines
from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.opencl import ROWS_PER_GROUP, Pass
from encogpy.engines.packing import Packing
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.nn.features import Feature
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.queue import Argument
from encogpy.runtime.reals import real_type, vector_width
from encogpy.support.rounding import ceil_div, round_up

# Every thread has its own copy of the gradient. All copies together may take this much.
_GRADIENT_BYTES = 1 << 30
# Fitted to random jobs, in cycles. A multiply-add and a neuron are for a vector of rows, and the others for one row.
_PRODUCT_CYCLES = 0.75
_NEURON_CYCLES = 30
_INPUT_CYCLES = 2
_ROW_CYCLES = 25
# Past this many bytes, a step waits for each vector of the weights and the gradient to come from the shared cache.
_NEAR_BYTES, _FETCHING_CYCLES = 1 << 18, 80
# A tile has this many vectors of rows, or one fewer if that saves enough padding to be this much slower.
_MOST_ROW_VECTORS, _LOW_TILE_SLOWDOWN = 3, 1.15
# Each tile reads all the weights and rewrites its thread's gradient, which is this much slower once they have left the
# cache. A virtual machine reports the whole of a cache that it shares, so its report counts only within bounds.
_UNCACHED_SLOWDOWN = 1.5
_LEAST_CACHED_BYTES, _MOST_CACHED_BYTES = 3 << 19, 1 << 22
# Beside a step with this much for each core, a launch is too short to be worth compiling the kernel a second time.
_LONG_STEP_OPERATIONS = 1 << 27


def _tile_for(vectors: int, most_row_vectors: int) -> tuple[float, int]:
    """For a thread with so many vectors of rows, return their cost in vectors, and the vectors in its best tile."""
    heights = {min(vectors, height) for height in (2, most_row_vectors)}
    return min(
        (round_up(vectors, height) * (_LOW_TILE_SLOWDOWN if height < max(heights) else 1), height) for height in heights
    )


class FusedCpuEngine(SingleKernelEngine):
    """A whole pass in one kernel that has the shape compiled in. A vector holds one neuron of several rows."""

    name = "fused_cpu"
    _reads_in_place = True
    supports = frozenset({Feature.ROW_LOSS, Feature.EXTRA_TARGETS, Feature.IMAGE_LOSS, Feature.DROPOUT})

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device.kind == "cpu"

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        require_compilable(job)
        weight_bytes = job.topology.weight_count * real_type(job.precision).itemsize
        if weight_bytes * job.members > _GRADIENT_BYTES // 4:
            raise Declined("keeps a gradient for each thread, and this network's is too large")
        limits = limits_of(device)
        room = limits.cache // 2 // (limits.compute_units + 1)
        cached = weight_bytes <= min(max(room, _LEAST_CACHED_BYTES), _MOST_CACHED_BYTES)
        products = job.topology.operations_per_row / 2 * _PRODUCT_CYCLES * (1 if cached else _UNCACHED_SLOWDOWN)
        (inputs, *neurons), lanes = job.topology.sizes, lanes_of(job, limits)
        vector_cycles = products + _NEURON_CYCLES * sum(neurons) + lanes * (_INPUT_CYCLES * inputs + _ROW_CYCLES)
        threads = threads_for(device, job, job.rows)
        vectors = _tile_for(ceil_div(job.rows, threads * lanes), _MOST_ROW_VECTORS)[0]
        fetching = _FETCHING_CYCLES * job.topology.weight_count / lanes if weight_bytes > _NEAR_BYTES else 0
        thread_cycles = vectors * vector_cycles + fetching
        cycles = cpu_step_cycles(job, limits, 0, ceil_div(job.members * threads, limits.compute_units) * thread_cycles)
        yield Variant(partial(cls, device, job, limits.vector_width), cycles)

    @classmethod
    def tilings(cls, device: Device, job: Job) -> dict[str, Variant]:
        make = partial(cls, device, job, limits_of(device).vector_width, most_row_vectors=2)
        return {"tiles of 2 vectors": Variant(make, next(cls.variants(device, job)).cycles)}

    def __init__(self, device: Device, job: Job, native_width: int, most_row_vectors: int = _MOST_ROW_VECTORS) -> None:
        limits = limits_of(device)
        real = real_type(job.precision)
        topology = job.topology
        vector = vector_width(native_width, real)
        # AVX-512 has 32 vector registers. Narrower units are taken to have 16.
        sums, panel_block = (24, 4) if native_width >= 16 else (12, 2)
        rows_per_thread = ceil_div(job.rows, threads_for(device, job, job.rows))
        row_vectors = _tile_for(ceil_div(rows_per_thread, vector), most_row_vectors)[1]
        self._tile_rows = row_vectors * vector

        fields, places = [], []
        packed = 0
        source = 0
        scratch = topology.sizes[0] * row_vectors
        for layer in topology.layers:
            j, k = np.ogrid[: layer.outputs, : layer.inputs + 1]
            places.append((packed + j // vector * (layer.inputs + 1) + k) * vector + j % vector)
            size, rest = layer.outputs * row_vectors, layer.outputs % vector
            fields.append({"weights": packed, "from": source, "to": scratch, "spare": scratch + size})
            fields[-1]["narrow_outputs"] = rest if 3 * rest <= vector else 0
            packed += ceil_div(layer.outputs, vector) * (layer.inputs + 1)
            source = scratch
            scratch = scratch + size * (1 + needs_spare(layer))
        targets_at = scratch
        turned_at = targets_at + (job.drops + job.y_columns) * row_vectors
        narrow_at = scratch = turned_at + self._tile_rows * panel_block
        for layer, field in zip(topology.layers, fields, strict=True):
            field["narrow"] = scratch
            scratch += field["narrow_outputs"] * (layer.inputs + 1)

        super().__init__(device, job, Packing(topology, places, packed * vector))
        copy_bytes = max(packed, scratch) * vector * real.itemsize
        # However little the workspace, it should not leave cores idle.
        workspace = max(job.workspace, min(limits.compute_units * copy_bytes, job.memory_budget // 2))
        copies = min(_GRADIENT_BYTES, limits.largest_buffer, workspace) // copy_bytes
        self._most_groups = max(1, min(ceil_div(8 * limits.compute_units, job.members), copies // job.members))
        self._scratch_size = scratch * vector
        self._scratch = self.queue.allocate(0, real)
        defines = {
            "VECTOR": vector,
            "ROW_VECTORS": row_vectors,
            "NEURON_BLOCK": min(vector, sums // 3),
            "SUMS": sums,
            "PANEL_BLOCK": panel_block,
            "PACKED_SIZE": self.packing.size,
            "SCRATCH_VECTORS": scratch,
            "TARGETS_AT": targets_at,
            "TURNED_AT": turned_at,
            "NARROW_AT": narrow_at,
        }
        self._build("fused/fused_cpu.cl", {**defines, **shape_defines(job, fields, self._first_target)}, 1)
        groups = self._groups_for(job.rows)
        can_persist = can_team(device, job, groups) and self.reduction.shape(groups)[0] <= groups
        is_short = job.members * job.rows * topology.operations_per_row < _LONG_STEP_OPERATIONS * limits.compute_units
        self._persistent_groups = groups if can_persist and is_short else 0

    def _groups_for(self, rows: int) -> int:
        threads = threads_for(self.device, self.job, rows)
        # With several groups for each thread, a core that is slower or busy takes fewer.
        return min(threads * max(1, rows // (threads * ROWS_PER_GROUP // 4)), super()._groups_for(rows))

    def _extra_arguments(self, groups: int, work: Pass) -> tuple[Argument, ...]:
        self._scratch = self.queue.at_least(self._scratch, self.job.members * groups * self._scratch_size)
        return (*self._dropout_arguments(work), self._scratch)
