"""The `fused_gpu` engine: the host's side of cl/fused/fused_gpu.cl."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from encogpy.engines.costs import fused_schedule
from encogpy.engines.defines import require_compilable, shape_defines
from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.fused.gpu_tiling import Tiling, packing_of, quads, tile
from encogpy.engines.opencl import Pass
from encogpy.engines.persistent import Arguments
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.nn.activations import needs_row
from encogpy.nn.features import Feature
from encogpy.runtime.devices import Device, Limits, limits_of
from encogpy.runtime.reals import real_type
from encogpy.support.rounding import ceil_div

# The share of an item's registers that may hold the gradient.
_HELD_SHARE = 0.57
# The cycles that a tile spends waiting for its rows and at barriers, if nothing else hides them.
_TILE_LATENCY = 1500
_MOST_SHARING = 8
# Fitted to random jobs on an H200: the cycles of a pass beside its tiles, and those for each weight that a group loads.
_START_CYCLES = 3000
_WEIGHT_CYCLES = 0.9
# What a tile waits for each class of a softmax, since one item takes a whole row.
_CLASS_LATENCY = 350
# How many times as long a tile takes in float64.
_FLOAT64_SLOWDOWN = 2.3


class FusedGpuEngine(SingleKernelEngine):
    """A whole pass in one kernel that has the shape compiled in. A tile of rows stays in local memory."""

    name = "fused_gpu"
    supports = frozenset({Feature.ROW_LOSS, Feature.EXTRA_TARGETS, Feature.DROPOUT})

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device.is_gpu_like

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        require_compilable(job)
        if not cls.serves(device):
            # Besides being slow there, PoCL 3.1 compiles its barriers into a wrong gradient.
            raise Declined("runs only on GPUs")
        limits = limits_of(device)
        attempts = limits.fast_attempts(job.largest_group)
        ranked = _ranked_tilings(job, limits)
        best = {}
        for memory, size in attempts:
            fitting = (tiling for tiling in ranked if tiling.group_size <= size and _fits(tiling, job, memory))
            if tiling := next(fitting, None):
                best[str(tiling)] = Variant(
                    partial(cls, device, job, tiling, memory), _step_cycles(tiling, job, limits)
                )
        if not best:
            raise Declined(f"cannot fit a tile of this network's rows in the local memory of {device}")
        return iter(best.values())

    @classmethod
    def tilings(cls, device: Device, job: Job) -> dict[str, Variant]:
        limits = limits_of(device)
        make = partial(cls, device, job, local_memory=limits.hidden_local_memory)
        return {
            str(tiling): Variant(partial(make, tiling), _step_cycles(tiling, job, limits))
            for tiling in _ranked_tilings(job, limits)
        }

    def __init__(self, device: Device, job: Job, tiling: Tiling, local_memory: int) -> None:
        super().__init__(device, job, packing_of(job.topology), x_width=4 * quads(job.topology.sizes[0]))
        limits = self.queue.limits
        self._tile_rows = tiling.tile_rows
        copies = min(limits.largest_buffer // 4, job.workspace) // (self.packing.size * self.real.itemsize)
        concurrent_groups = limits.compute_units * _groups_per_unit(tiling, job, limits)
        self._most_groups = max(1, min(copies, concurrent_groups) // job.members)
        defines = {
            "VECTOR": 1,
            "TILE_ROWS": tiling.tile_rows,
            "PACKED_SIZE": self.packing.size,
            "LOCAL_QUADS": tiling.local_quads,
            "WEIGHTS_AT": tiling.weights_at,
            "KEYS_AT": tiling.keys_at,
            "HELD_QUADS": tiling.held_quads,
            "MOST_ROUNDS": tiling.most_rounds,
            **shape_defines(job, tiling.layers, self._first_target),
        }
        self._build("fused/fused_gpu.cl", defines, tiling.group_size, local_memory)
        self._persistent_groups = _schedule(tiling, job, limits)[1]

    def _extra_arguments(self, groups: int, work: Pass) -> Arguments:
        return self._dropout_arguments(work)


def _quad_bytes(job: Job) -> int:
    return 4 * real_type(job.precision).itemsize


def _groups_per_unit(tiling: Tiling, job: Job, limits: Limits) -> int:
    """How many groups share a compute unit, by their local memory and a register file of 256 KB."""
    registers = tiling.group_size * (tiling.held_quads + 32) * _quad_bytes(job)
    by_memory = limits.unit_local_memory // (tiling.local_quads * _quad_bytes(job) + 1024)
    return max(1, min(_MOST_SHARING, by_memory, (1 << 18) // registers))


def _schedule(tiling: Tiling, job: Job, limits: Limits) -> tuple[float, int]:
    """Return the cycles of a step done the best way, and its groups if that is the persistent kernel, or else 0."""
    tiles = ceil_div(job.rows, tiling.tile_rows)
    units = limits.compute_units
    most_sharing = _groups_per_unit(tiling, job, limits)
    classes = job.topology.sizes[-1] * needs_row(job.topology.activations[-1])

    def pass_by(groups: int) -> float:
        """The length of a pass in which each member has this many groups."""
        groups_per_unit = ceil_div(groups * job.members, units)
        tiles_per_unit = ceil_div(tiles * job.members, units) if groups > 1 else groups_per_unit * tiles
        waiting = max(0, tiling.cycles - tiling.busy_cycles) + _TILE_LATENCY + _CLASS_LATENCY * classes
        tile_cycles = tiling.busy_cycles + waiting / min(groups_per_unit, most_sharing)
        start = _START_CYCLES + _WEIGHT_CYCLES * job.topology.weight_count * groups_per_unit
        return start + tiles_per_unit * tile_cycles * (_FLOAT64_SLOWDOWN if job.precision == "float64" else 1)

    return fused_schedule(job, limits, tiling.tile_rows, tiling.group_size, most_sharing, pass_by)


def _step_cycles(tiling: Tiling, job: Job, limits: Limits) -> float:
    return _schedule(tiling, job, limits)[0]


def _fits(tiling: Tiling, job: Job, local_memory: int) -> bool:
    return tiling.local_quads * _quad_bytes(job) + 64 <= local_memory


def _ranked_tilings(job: Job, limits: Limits) -> list[Tiling]:
    """All the tilings that the device might run, the fastest first."""
    attempts = limits.fast_attempts(job.largest_group)
    (memory, largest), (_, smallest) = attempts[0], attempts[-1]
    held_quads = int(4 * _HELD_SHARE * limits.make.item_registers / _quad_bytes(job))
    sizes = sorted({smallest, *(size for size in (64, 128, 256) if size <= largest)})
    candidates = (
        tile(job.topology, size, tile_rows, held_quads, near_weights=near_weights)
        for size, tile_rows, near_weights in product(sizes, (4, 8, 16, 32, 64, 128, 256), (True, False))
    )
    fitting = (tiling for tiling in candidates if _fits(tiling, job, memory))
    return sorted(fitting, key=lambda tiling: _step_cycles(tiling, job, limits))
