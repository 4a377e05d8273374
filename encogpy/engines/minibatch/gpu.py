"""The `epoch_gpu` and `epoch_tensor` engines: the host's side of cl/minibatch/minibatch_gpu.cl."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import numpy as np

from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.minibatch import shared
from encogpy.engines.minibatch.gpu_layout import GpuLayout
from encogpy.engines.minibatch.gpu_plans import MOST_BATCH_ROWS, EpochPlan, planned
from encogpy.engines.minibatch.gpu_shapes import EpochShape, fitted_shapes, plain_shapes, tensor_shapes
from encogpy.engines.opencl import OpenCLEngine, Pass, require_tensor_cores
from encogpy.engines.persistent import SPINS, GpuPhases, PersistentKernel, Phase, groups_can_wait
from encogpy.engines.reduction import Sums
from encogpy.engines.structs import Mode
from encogpy.nn.features import Feature
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.devices import Device, limits_of
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Kernel, Launch
from encogpy.runtime.reals import real_type
from encogpy.support.rounding import ceil_div, round_up

_FILE = "minibatch/minibatch_gpu.cl"
MOST_LAYERS = 30
_SCRATCH_BYTES = 1 << 30
# The most rows whose gradient one group sums, in a part of a long pass.
_PART_ROWS = 1024


class EpochGpuEngine(OpenCLEngine):
    name = "epoch_gpu"
    supports = shared.FEATURES | {Feature.ROW_LOSS}
    _operations_per_cycle = 16

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device.is_gpu_like

    @classmethod
    def precision_for(cls, device: Device, job: Job) -> str:
        """The update writes the copy of the weights in halves, so only a step that shares its kernel has one."""
        shares_kernel = job.may_be_persistent and job.ranks.size == 1 and job.rows <= MOST_BATCH_ROWS
        has_half = job.takes_half and shares_kernel and limits_of(device).has_tensor_cores
        return "half" if has_half else super().precision_for(device, job)

    @classmethod
    def build_cycles(cls, device: Device) -> float:
        return 2 * super().build_cycles(device)  # It is built for a pass alone, and again with the update.

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        shared.require_supported(job)
        if not cls.serves(device):
            raise Declined("runs only on GPUs")
        if len(job.topology.layers) > MOST_LAYERS:
            raise Declined(f"takes at most {MOST_LAYERS} layers")
        fastest = (min(group, key=lambda plan: plan.cycles) for group in cls._plans(device, job, is_shared=False))
        if not (variants := [Variant(partial(cls, device, job, plan), plan.cycles) for plan in fastest]):
            raise Declined(f"needs groups of 32 items, with a few rows of outputs in the local memory of {device}")
        return iter(variants)

    @classmethod
    def shared_variant(cls, device: Device, job: Job) -> Variant | None:
        # Only one of the two engines offers its shared kernel, or the recipes of a fit would compile both.
        suits_tensor_cores = EpochTensorEngine.serves(device) and job.precision != "float64"
        fitting = next(cls._plans(device, job, is_shared=True), None)
        if not fitting or suits_tensor_cores != (cls is EpochTensorEngine):
            return None
        return Variant(partial(cls, device, job, fitting[-1]), fitting[-1].cycles, is_shared=True)

    @classmethod
    def tilings(cls, device: Device, job: Job) -> dict[str, Variant]:
        boldest = chain.from_iterable(islice(cls._plans(device, job, is_shared=False), 2))
        variants: dict[str, Variant] = {}
        for plan in boldest:
            variants.setdefault(str(plan.shape), Variant(partial(cls, device, job, plan), plan.cycles))
        return dict(sorted(variants.items(), key=lambda named: named[1].cycles))

    @classmethod
    def _shapes(cls, device: Device, job: Job) -> list[tuple[int, list[EpochShape]]]:
        return plain_shapes(job, limits_of(device))

    @classmethod
    def _plans(cls, device: Device, job: Job, *, is_shared: bool) -> Iterator[list[EpochPlan]]:
        """Yield the plans for each size of group and of local memory that has any, boldest first."""
        for memory, shapes in cls._shapes(device, job):
            if fitting := list(fitted_shapes(job, memory, shapes, is_shared=is_shared)):
                yield [planned(job, limits_of(device), memory, shape) for shape in fitting]

    def __init__(self, device: Device, job: Job, plan: EpochPlan) -> None:
        topology = job.topology
        real = real_type(job.precision)
        self._plan, self._shape = plan, plan.shape
        layout = GpuLayout(topology, shared.layer_kinds(job), real, plan.shape.block)
        self._layout = layout
        super().__init__(device, job, layout.packing)
        network = {
            "layers": len(topology.layers),
            "x_width": self.x_width,
            "y_width": topology.sizes[-1] + job.drops,
            "first_target": job.drops,
            "packed_quads": self.packing.size // 4,
            "scratch_quads": layout.scratch_quads,
            "tiles": layout.tiles,
            "lowest": 0 if topology.encoder_learns else 1 + topology.lowest_to_learn,
        }
        tables = (
            pack_structs(declared_struct(_FILE, "Network"), [network]),
            pack_structs(declared_struct(_FILE, "Layer"), layout.layers),
            shared.activation_parameters(job),
            *layout.encoder_tables,
        )
        self._tables = tuple(map(self.queue.upload, tables))
        self._scratch = self.queue.allocate(0, real)
        self._row_scratch = 4 * layout.scratch_quads * real.itemsize
        self._kernel = self._built({"HALF_WEIGHTS": False})

    def _built(self, more: Defines) -> Kernel:
        fixed = {"DOUBLE": self.real == np.float64, "VECTOR": 4, "MOST_LAYERS": MOST_LAYERS}
        defines = {**fixed, **self._shape.defines, **shared.shared_defines(self.job), **more}
        return self.queue.kernel(_FILE, "epoch_gpu", defines, self._shape.group_size, self._plan.local_memory)

    @property
    def _most_rows(self) -> int:
        budget = min(_SCRATCH_BYTES, self.job.workspace, self.queue.limits.largest_buffer // 2) // self.job.members
        by_parts = budget // (self.packing.size * self.real.itemsize) * _PART_ROWS
        return max(
            self._shape.rows,
            min(budget // self._row_scratch, max(by_parts, _PART_ROWS)),
        )

    def _pass_arguments(self, work: Pass, sums: Sums, phase: Phase) -> tuple[Argument, ...]:
        capacity = round_up(work.count, max(8, self._shape.rows))  # Each place then starts on a line of the cache.
        self._scratch = self.queue.at_least(self._scratch, self.job.members * capacity * 4 * self._layout.scratch_quads)
        more: tuple[Argument, ...] = (
            phase,
            sums.parts,
            capacity,
            *self._dropout_arguments(work),
            *self._tables,
            self._scratch,
        )
        return (*self._arguments(work, sums), *more)

    def _chunk(self, work: Pass) -> tuple[list[Launch], Sums]:
        members = self.job.members
        most_groups = ceil_div(4 * self.queue.limits.compute_units, members)
        groups = min(ceil_div(work.count, self._shape.rows), most_groups)
        sums = self.reduction.partial_sums(
            groups, ceil_div(work.count, _PART_ROWS) if work.mode == Mode.GRADIENT else 0
        )
        counts = {Phase.ROWS: groups, Phase.WEIGHTS: min(self._layout.tiles * sums.parts, most_groups)}
        launches = [
            self._kernel.launch(count, members, *self._pass_arguments(work, sums, phase))
            for phase, count in counts.items()
            if count
        ]
        return launches, sums

    @property
    def most_batch_rows(self) -> int:
        """The most rows in a step that shares its kernel with the update."""
        return min(self._chunk_rows, MOST_BATCH_ROWS)

    def explain_no_half(self) -> str:
        if not self.queue.limits.has_tensor_cores:
            return super().explain_no_half()
        return (
            "has half precision only for training in one process, with all rows on the device, "
            f"and at most {self.most_batch_rows:,} in a step"
        )

    def persistent(self, work: Pass, update_defines: Defines) -> PersistentKernel | None:
        if work.count > self.most_batch_rows:
            return None
        half = self.precision_for(self.device, self.job) == "half"
        groups = self._plan.groups
        kernel, again = (self._built({**update_defines, "HALF_WEIGHTS": half}) for _ in range(2))
        if half:
            self.precision = "half"
        sums = self.reduction.partial_sums(groups, 0)
        halves = self.queue.allocate(self.weights.count if half else 0, np.float16)
        by_phase = {phase: (*self._pass_arguments(work, sums, phase), halves, SPINS) for phase in Phase}
        has_barriers = groups_can_wait(self.queue.limits)
        return GpuPhases(kernel, groups, self.job.members, 4, again, by_phase, has_barriers, takes_saving=False)


class EpochTensorEngine(EpochGpuEngine):
    """The same, with its products on NVIDIA's tensor cores."""

    name = "epoch_tensor"
    _operations_per_cycle = 32

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device.is_gpu_like and limits_of(device).has_tensor_cores

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        require_tensor_cores(device, job)
        return super().variants(device, job)

    @classmethod
    def _shapes(cls, device: Device, job: Job) -> list[tuple[int, list[EpochShape]]]:
        return tensor_shapes(job, limits_of(device))
