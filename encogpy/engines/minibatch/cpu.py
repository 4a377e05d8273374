"""The `epoch_cpu` engine: the host's side of cl/minibatch/minibatch_cpu.cl."""

from collections.abc import Iterator
from functools import partial

from encogpy.engines.costs import cpu_step_cycles
from encogpy.engines.dropout import dropout_table
from encogpy.engines.engine import Job, Variant
from encogpy.engines.minibatch import shared
from encogpy.engines.minibatch.cpu_layout import TILE_ROWS, CpuLayout
from encogpy.engines.opencl import ROWS_PER_GROUP, Pass
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.nn.features import Feature
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.gemm import cpu_strip
from encogpy.runtime.queue import Argument
from encogpy.runtime.reals import real_type, vector_width
from encogpy.support.rounding import ceil_div, round_up

_FILE = "minibatch/minibatch_cpu.cl"
# Every group has its own scratch and copy of the gradient. All together may take this much.
_MOST_BYTES = 1 << 30
# These and their gradient fill a second-level cache, through which fused_cpu's small tiles each take them again.
_MANY_WEIGHTS = 1 << 16
# The fractions of the peak that it is credited with: in the passes that it is made for, and in long ones.
_SUITED_EFFICIENCY, _LONG_PASS_EFFICIENCY = 1.0, 0.55
# What a step costs beside its rows, in operations: for two launches,
_LAUNCH_OPERATIONS = 3_000_000
# or instead for each further group of a team,
_MEETING_OPERATIONS = 300_000
# and for each weight and each group that shares it.
_WEIGHT_OPERATIONS = 40


class EpochCpuEngine(SingleKernelEngine):
    name = "epoch_cpu"
    supports = shared.FEATURES | {Feature.ROW_LOSS, Feature.IMAGE_LOSS}
    _operations_per_cycle = 16
    _reads_in_place = True

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device.kind == "cpu"

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        shared.require_supported(job)
        limits = limits_of(device)
        rows_per_thread = job.rows / ceil_div(limits.compute_units, job.members)
        is_short = rows_per_thread <= TILE_ROWS and job.topology.weight_count >= _MANY_WEIGHTS
        # It looks encoded inputs up, where other engines multiply them.
        is_suited = job.is_batched or is_short or Feature.ENCODER in job.features
        # A vector holds neurons of one row, so a narrow layer leaves lanes empty.
        lanes = vector_width(limits.vector_width, real_type(job.precision))
        neurons = job.topology.sizes[1:]
        filled = sum(neurons) / sum(round_up(count, 2 * lanes) for count in neurons)
        cycles = cpu_step_cycles(job, limits, _SUITED_EFFICIENCY if is_suited else filled * _LONG_PASS_EFFICIENCY)
        yield Variant(partial(cls, device, job, limits.vector_width), cycles)

    def __init__(self, device: Device, job: Job, native_width: int) -> None:
        limits = limits_of(device)
        real = real_type(job.precision)
        topology = job.topology
        vector = vector_width(native_width, real)
        strip = cpu_strip(native_width)
        layout = CpuLayout(topology, shared.layer_kinds(job), real, vector, strip)
        super().__init__(device, job, layout.packing, y_width=topology.sizes[-1] + job.drops)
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
            "y_width": topology.sizes[-1] + job.drops,
            "first_target": job.drops,
            "packed_vectors": self.packing.size // vector,
            "scratch_vectors": layout.scratch_vectors,
            "loss_rows": layout.loss_rows,
            "accumulated": layout.accumulated,
        }
        tables = (
            dropout_table(job),
            pack_structs(declared_struct(_FILE, "Network"), [network]),
            pack_structs(declared_struct(_FILE, "Layer"), layout.layers),
            shared.activation_parameters(job),
            *layout.encoder_tables,
        )
        self._tables = tuple(map(self.queue.upload, tables))
        self._scratch = self.queue.allocate(0, real)
        defines = {"VECTOR": vector, "STRIP": strip, "TILE_ROWS": TILE_ROWS, **shared.shared_defines(job)}
        self._build(_FILE, defines, 1)
        groups = self._groups_for(job.rows)
        self._persistent_groups = groups if self._can_team(groups) else 0

    def _groups_for(self, rows: int) -> int:
        """A member that keeps to one core needs no launches between its steps, and finds its weights in the cache."""
        job, cores = self.job, self.queue.limits.compute_units
        work = rows * job.topology.operations_per_row
        upkeep = _WEIGHT_OPERATIONS * job.topology.weight_count

        def operations(groups: int) -> float:
            turns = ceil_div(groups * job.members, cores)
            meeting = (
                (groups - 1) * _MEETING_OPERATIONS if groups == 1 or self._can_team(groups) else _LAUNCH_OPERATIONS
            )
            return turns * (work / groups + upkeep) + meeting

        threads = min(range(1, cores + 1), key=operations)
        # With several groups for each thread, a core that is slower or busy takes fewer.
        return min(threads * max(1, rows // (threads * ROWS_PER_GROUP // 4)), super()._groups_for(rows))

    def _extra_arguments(self, groups: int, work: Pass) -> tuple[Argument, ...]:
        self._scratch = self.queue.at_least(self._scratch, self.job.members * groups * self._scratch_size)
        return (work.is_training and self.job.drops, *self._tables, self._scratch)
