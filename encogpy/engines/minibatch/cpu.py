"""The `epoch_cpu` engine: the host's side of cl/minibatch/minibatch_cpu.cl."""

import operator
from collections.abc import Iterator
from functools import partial

from encogpy.engines.costs import cpu_step_cycles, lanes_of
from encogpy.engines.cpu_teams import can_team, rows_per_core, threads_for
from encogpy.engines.engine import Job, Variant
from encogpy.engines.minibatch import shared
from encogpy.engines.minibatch.cpu_layout import PIECE_INPUTS, TILE_ROWS, CpuLayout, best_strip
from encogpy.engines.opencl import ROWS_PER_GROUP, Pass
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.nn.features import Feature
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.devices import Device, Limits, limits_of
from encogpy.runtime.gemm import cpu_strip
from encogpy.runtime.queue import Argument
from encogpy.runtime.reals import real_type, vector_width
from encogpy.support.rounding import ceil_div

_FILE = "minibatch/minibatch_cpu.cl"
# Every group has its own scratch and copy of the gradient. All together may take this much.
_MOST_BYTES = 1 << 30
# Fitted to random jobs, in cycles for a row: a multiply-add of vectors, a vector of neurons, and an input or an output.
_PRODUCT_CYCLES = 0.8
_VECTOR_CYCLES = 70
_VALUE_CYCLES = 3.5
# Each tile rewrites its thread's gradient, so going layer by layer is faster once those have left the shared cache. A
# virtual machine may report far more of that than it gets.
_UNCACHED_SLOWDOWN, _MOST_CACHE = 1.5, 1 << 26
# Looking a column of an embedding up takes about as long as multiplying this many features.
_FEATURES_LOOKED_UP = 8


class EpochCpuEngine(SingleKernelEngine):
    name = "epoch_cpu"
    supports = shared.FEATURES | {Feature.ROW_LOSS, Feature.EXTRA_TARGETS, Feature.IMAGE_LOSS}
    _operations_per_cycle = 16
    _reads_in_place = True

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device.kind == "cpu"

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        shared.require_supported(job)
        limits = limits_of(device)
        cycles = cpu_step_cycles(job, limits, 0, rows_per_core(device, job) * _row_cycles(job, limits))
        yield Variant(partial(cls, device, job, limits.vector_width), cycles, is_shared=True)

    def __init__(self, device: Device, job: Job, native_width: int) -> None:
        limits = limits_of(device)
        real = real_type(job.precision)
        topology = job.topology
        vector = vector_width(native_width, real)
        strip = cpu_strip(native_width)
        threads = threads_for(device, job, job.rows)
        team = threads if job.may_be_persistent and can_team(device, job, threads) else 0
        layout = CpuLayout(job, real, vector, strip, team)
        super().__init__(device, job, layout.packing)
        self._scratch_size = layout.scratch_vectors * vector
        group_bytes = max(self._scratch_size, self.packing.size) * real.itemsize
        # However little the workspace, it should not leave cores idle.
        workspace = max(job.workspace, min(limits.compute_units * group_bytes, job.memory_budget // 2))
        copies = min(_MOST_BYTES, limits.largest_buffer, workspace) // group_bytes
        self._most_groups = max(1, min(ceil_div(8 * limits.compute_units, job.members), copies // job.members))
        self._tile_rows = 6
        network = {
            "layers": len(topology.layers),
            "x_width": self.x_width,
            "y_width": job.y_columns + job.drops,
            "first_target": job.drops,
            "packed_vectors": self.packing.size // vector,
            "scratch_vectors": layout.scratch_vectors,
            "loss_rows": layout.loss_rows,
            "turned": layout.turned,
            "accumulated": layout.accumulated,
            "lowest": 1 + topology.lowest_to_learn,
            "slots": layout.slots,
            "piece": layout.piece,
        }
        tables = (
            pack_structs(declared_struct(_FILE, "Network"), [network]),
            pack_structs(declared_struct(_FILE, "Layer"), layout.layers),
            shared.activation_parameters(job),
            *layout.encoder_tables,
        )
        self._tables = tuple(map(self.queue.upload, tables))
        self._scratch = self.queue.allocate(0, real)
        defines = {"VECTOR": vector, "STRIP": strip, "TILE_ROWS": TILE_ROWS, "PIECE_INPUTS": PIECE_INPUTS}
        self._build(_FILE, {**defines, **shared.shared_defines(job)}, 1)
        groups = self._groups_for(job.rows)
        self._persistent_groups = groups if can_team(device, job, groups) else 0

    def _groups_for(self, rows: int) -> int:
        threads = threads_for(self.device, self.job, rows)
        # With several groups for each thread, a core that is slower or busy takes fewer.
        return min(threads * max(1, rows // (threads * ROWS_PER_GROUP // 4)), super()._groups_for(rows))

    def _extra_arguments(self, groups: int, work: Pass) -> tuple[Argument, ...]:
        self._scratch = self.queue.at_least(self._scratch, self.job.members * groups * self._scratch_size)
        return (*self._dropout_arguments(work), *self._tables, self._scratch)


def _row_cycles(job: Job, limits: Limits) -> float:
    """Estimate a row's pass. A vector holds neurons of one row, so a narrow layer leaves lanes empty."""
    features, *neurons = job.topology.widths
    features = min(features, _FEATURES_LOOKED_UP * job.topology.sizes[0])
    vectors = [ceil_div(count, lanes_of(job, limits)) for count in neurons]
    padded = [best_strip(count, cpu_strip(limits.vector_width))[0] for count in vectors]
    up = sum(map(operator.mul, (features, *neurons), padded))
    down = sum(map(operator.mul, neurons[1:], padded))
    cycles = (
        _PRODUCT_CYCLES * (2 * up + down) + _VECTOR_CYCLES * sum(vectors) + _VALUE_CYCLES * (features + neurons[-1])
    )
    held = 2 * limits.compute_units * job.topology.weight_count * real_type(job.precision).itemsize
    return float(cycles * (_UNCACHED_SLOWDOWN if held > min(limits.cache, _MOST_CACHE) else 1))
