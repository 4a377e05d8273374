"""The `epoch_gpu` engine: the host's side of cl/minibatch/minibatch_gpu.cl."""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product, repeat

import numpy as np

from encogpy.engines.dropout import dropout_table
from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.minibatch import shared
from encogpy.engines.minibatch.gpu_layout import GpuLayout, tile_counts
from encogpy.engines.opencl import Arguments, OpenCLEngine, Pass, PersistentKernel
from encogpy.engines.reduction import Sums
from encogpy.engines.structs import Mode
from encogpy.nn.features import Feature
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.devices import Device, Limits, limits_of
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Kernel, Launch
from encogpy.runtime.reals import real_type
from encogpy.support.rounding import ceil_div, power_of_two_within, round_up

_FILE = "minibatch/minibatch_gpu.cl"
MOST_LAYERS = 30
# A group gives a barrier up after asking this often, which takes a good part of a second.
SPINS = 1 << 20
_SCRATCH_BYTES = 1 << 30
# The most rows whose gradient one group sums, in the kernel that also updates.
_MOST_BATCH_ROWS = 8192
# The same, in a part of a longer pass.
_PART_ROWS = 1024
# On an H100, in cycles: a product or a tile however small, a barrier across few groups, and a launch.
_PRODUCT_CYCLES = 1200
_TILE_CYCLES = 2500
_BARRIER_CYCLES = 2100
_LAUNCH_CYCLES = 17_000
# On an H100, passes other than mini-batches took up to 2.5 times as long as planned. Close calls go to other engines.
_LONG_PASS_SLOWDOWN = 3
# The quads of a row that local memory holds at most.
_MOST_NEAR = 256
# Short jobs share one build, which has these quads in a block of weights and in a row of targets.
_SHARED_BLOCK, _SHARED_TARGET_QUADS = 8, 8


class Phase(enum.IntEnum):
    ROWS = 1
    WEIGHTS = 2
    BOTH = 3


@dataclass(frozen=True)
class EpochShape:
    """The kernel's defines, the groups that a member has, and the cycles of a step."""

    group_size: int
    rows: int
    block: int
    near: int
    target_quads: int
    groups: int
    local_memory: int
    cycles: float


def _shapes(
    job: Job, limits: Limits, group_size: int, local_memory: int, *, is_shared: bool = False
) -> Iterator[EpochShape]:
    """The shapes that fit. Shared ones have the same defines for nearly all networks."""
    topology = job.topology
    quad_bytes = 4 * real_type(job.precision).itemsize
    target_quads = power_of_two_within(2 * ceil_div(topology.sizes[-1], 4) - 1)
    widest = min(_MOST_NEAR, max(64, power_of_two_within(2 * ceil_div(max(topology.widths), 4) - 1)))
    if is_shared:
        target_quads, widest = max(target_quads, _SHARED_TARGET_QUADS), _MOST_NEAR
    units = max(1, limits.compute_units // job.members)
    layers = len(topology.layers)
    # Going backward, the first layer is left out unless an encoder lies before it.
    read = 2 * topology.layer_weight_count - (0 if topology.encoder else topology.layers[0].weight_count)
    for rows, block in product((4, 8, 16), (_SHARED_BLOCK,) if is_shared else (4, 8, 16)):
        fixed = group_size * max(rows, block + 1) + rows * target_quads + 256
        near = min(widest, power_of_two_within((local_memory // quad_bytes - fixed) // (2 * rows)))
        if (
            (fixed + 2 * rows * near) * quad_bytes > local_memory
            or near < max(4, target_quads)
            or max(rows, block) * quad_bytes > 256
        ):
            continue
        row_tiles = ceil_div(job.rows, rows)
        tiles = sum(tile_counts(topology, block))
        groups = min(units, max(row_tiles, tiles))
        # A unit reads about 40 bytes in a cycle, and all together 2,500. It multiplies only afterwards.
        reading = quad_bytes / 4 / min(40, 2500 / (job.members * min(groups, row_tiles)))
        first = ceil_div(row_tiles, groups) * (read * (reading + rows / 128) + 2 * layers * _PRODUCT_CYCLES)
        second = ceil_div(tiles, groups) * (job.rows * (block + 4) * 1.3 + _TILE_CYCLES)
        between = 0 if groups == 1 else _BARRIER_CYCLES + 4 * groups if _shares_launches(limits) else _LAUNCH_CYCLES
        cycles = ceil_div(job.members, limits.compute_units) * (first + second) + 2 * between
        yield EpochShape(group_size, rows, block, near, target_quads, groups, local_memory, cycles)


def _shapes_by_size(job: Job, limits: Limits, *, is_shared: bool = False) -> list[list[EpochShape]]:
    """For each size of group, the boldest first."""
    attempts = [(limits.hidden_local_memory, 512)] if limits.hidden_local_memory > 2 * limits.local_memory else []
    attempts += [(limits.local_memory, size) for size in (256, 128, 64, 32)]
    largest = min(limits.group_size, job.largest_group)
    return [
        list(_shapes(job, limits, size, memory, is_shared=is_shared)) for memory, size in attempts if size <= largest
    ]


def _step_cycles(job: Job, shape: EpochShape) -> float:
    if job.is_batched and job.rows <= _MOST_BATCH_ROWS:
        return shape.cycles
    return _LONG_PASS_SLOWDOWN * (shape.cycles + 2 * _LAUNCH_CYCLES)


def _shares_launches(limits: Limits) -> bool:
    return limits.nvidia_capability >= 70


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
        shares_kernel = job.may_be_persistent and job.ranks.size == 1 and job.rows <= _MOST_BATCH_ROWS
        has_half = job.takes_half and shares_kernel and limits_of(device).has_tensor_cores
        return "half" if has_half else super().precision_for(device, job)

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        shared.require_supported(job)
        if not cls.serves(device):
            raise Declined("runs only on GPUs")
        if len(job.topology.layers) > MOST_LAYERS:
            raise Declined(f"takes at most {MOST_LAYERS} layers")
        offered = _shapes_by_size(job, limits_of(device))
        shapes = list(filter(None, (min(group, key=lambda shape: shape.cycles, default=None) for group in offered)))
        if not shapes:
            raise Declined(f"needs groups of 32 items, with a few rows of outputs in the local memory of {device}")
        common = next(filter(None, _shapes_by_size(job, limits_of(device), is_shared=True)), None)
        if common and job.is_batched and job.expected_steps is not None:
            cycles = _step_cycles(job, tallest := common[-1])
            if job.expected_steps * (cycles - _step_cycles(job, shapes[0])) < cls.build_cycles(device):
                yield Variant(partial(cls, device, job, tallest), cycles, is_shared=True)
        for shape in shapes:
            yield Variant(partial(cls, device, job, shape), _step_cycles(job, shape))

    @classmethod
    def tilings(cls, device: Device, job: Job) -> dict[str, Variant]:
        shapes = chain.from_iterable(_shapes_by_size(job, limits_of(device))[:2])
        return {
            f"{shape.rows} rows for {shape.group_size} items, blocks of {shape.block}": Variant(
                partial(cls, device, job, shape), _step_cycles(job, shape)
            )
            for shape in sorted(shapes, key=lambda shape: shape.cycles)
        }

    def __init__(self, device: Device, job: Job, shape: EpochShape) -> None:
        topology = job.topology
        real = real_type(job.precision)
        self._shape, self._layout = shape, (layout := GpuLayout(topology, shared.layer_kinds(job), real, shape.block))
        super().__init__(device, job, layout.packing, y_width=topology.sizes[-1] + job.drops)
        network = {
            "layers": len(topology.layers),
            "x_width": self.x_width,
            "y_width": topology.sizes[-1] + job.drops,
            "first_target": job.drops,
            "packed_quads": self.packing.size // 4,
            "scratch_quads": layout.scratch_quads,
            "tiles": layout.tiles,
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
        self._row_scratch = 4 * layout.scratch_quads * real.itemsize
        self._kernel = self._built({"HALF_WEIGHTS": False})

    def _built(self, more: Defines) -> Kernel:
        shape = self._shape
        defines = {
            **{
                "DOUBLE": self.real == np.float64,
                "VECTOR": 4,
                "GROUP_SIZE": shape.group_size,
                "MOST_LAYERS": MOST_LAYERS,
            },
            **{"ROWS": shape.rows, "BLOCK": shape.block, "NEAR": shape.near, "TARGET_QUADS": shape.target_quads},
            **shared.shared_defines(self.job),
            **more,
        }
        return self.queue.kernel(_FILE, "epoch_gpu", defines, shape.group_size, shape.local_memory)

    @property
    def _most_rows(self) -> int:
        budget = min(_SCRATCH_BYTES, self.job.workspace, self.queue.limits.largest_buffer // 2) // self.job.members
        by_parts = budget // (self.packing.size * self.real.itemsize) * _PART_ROWS
        return max(
            self._shape.rows,
            min(budget // self._row_scratch, max(by_parts, _PART_ROWS)),
        )

    def _pass_arguments(self, work: Pass, sums: Sums, phase: Phase) -> tuple[Argument, ...]:
        capacity = round_up(work.count, self._shape.rows)
        self._scratch = self.queue.at_least(self._scratch, self.job.members * capacity * 4 * self._layout.scratch_quads)
        more: tuple[Argument, ...] = (
            phase,
            sums.parts,
            capacity,
            work.is_training and self.job.drops,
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
        return min(self._chunk_rows, _MOST_BATCH_ROWS)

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
        groups = self._shape.groups
        kernel = self._built({**update_defines, "HALF_WEIGHTS": half})
        if half:
            self.precision = "half"
        sums = self.reduction.partial_sums(groups, 0)
        halves = self.queue.allocate(self.weights.count if half else 0, np.float16)
        rows, weights, both = ((*self._pass_arguments(work, sums, phase), halves, SPINS) for phase in Phase)
        can_wait = groups == 1 or _shares_launches(self.queue.limits)
        return _Phases(kernel, groups, self.job.members, both if can_wait else (), 4, rows, weights)


@dataclass(frozen=True)
class _Phases(PersistentKernel):
    """Without `arguments` for both phases, each is a launch."""

    rows: tuple[Argument, ...]
    weights: tuple[Argument, ...]
    can_save = False

    @property
    def update_groups(self) -> int:
        return self.groups

    def _launch(
        self, phase_arguments: tuple[Argument, ...], update_arguments: tuple[Argument, ...], steps: int
    ) -> Launch:
        return self.kernel.launch(self.groups, self.members, *phase_arguments, *update_arguments, steps)

    def steps(self, update_arguments: Arguments, count: int, saving: Arguments) -> Iterable[Launch]:
        if self.arguments:
            return [self._launch(self.arguments, update_arguments, count)]
        return chain.from_iterable(
            repeat(
                [self._launch(phase_arguments, update_arguments, 1) for phase_arguments in (self.rows, self.weights)],
                count,
            )
        )

    def penalty(self, update_arguments: tuple[Argument, ...]) -> Launch:
        return self._launch(self.weights, update_arguments, 0)

    def without_barriers(self) -> PersistentKernel:
        return replace(self, arguments=())
