"""The `fused_gpu` engine: the host's side of cl/fused/fused_gpu.cl."""

from collections.abc import Iterator
from functools import partial

from encogpy.engines.defines import require_compilable, shape_defines
from encogpy.engines.engine import Declined, Job, Variant
from encogpy.engines.fused.gpu_tiling import Tiling, packing_of, quads, tile
from encogpy.engines.single_kernel import SingleKernelEngine
from encogpy.nn.features import Feature
from encogpy.runtime.devices import Device, Limits, limits_of
from encogpy.runtime.reals import real_type
from encogpy.support.rounding import ceil_div

# Bytes of gradient that an item may keep in registers.
_HELD_BYTES = 576
# The cycles that a tile spends waiting for its rows and at barriers, if nothing else hides them.
_TILE_LATENCY = 2500
# On a long job, several groups of this size on a compute unit fill the time that each spends at its barriers.
_SMALL_GROUP = 128
# On an H100: how much longer than planned a step takes, and the cycles in which the host queues a launch.
_MEASURED_OVER_PLANNED = 1.25
_LAUNCH_CYCLES = 16_000


class FusedGpuEngine(SingleKernelEngine):
    """A whole pass in one kernel that has the shape compiled in. A tile of rows stays in local memory."""

    name = "fused_gpu"
    supports = frozenset({Feature.ROW_LOSS})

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
        fitted = ((_best_tiling(job, limits, memory, size), memory) for memory, size in attempts)
        tilings = [(tiling, memory) for tiling, memory in fitted if tiling]
        if not tilings:
            raise Declined(f"cannot fit a tile of this network's rows in the local memory of {device}")
        for tiling, memory in tilings:
            cycles = _step_cycles(tiling, job, limits, memory)
            if tiling.group_size > _SMALL_GROUP and (small := _small_tiling(job, limits, memory)):
                yield Variant(partial(cls, device, job, small, memory), cycles)
            yield Variant(partial(cls, device, job, tiling, memory), cycles)

    @classmethod
    def tilings(cls, device: Device, job: Job) -> dict[str, Variant]:
        limits = limits_of(device)
        memory = limits.hidden_local_memory
        sizes = [size for size in (256, 128, 64) if size <= limits.group_size]
        fitting = [tiling for size in sizes for tiling in _tilings(job, memory, size)]
        variants = {
            str(tiling): Variant(partial(cls, device, job, tiling, memory), _step_cycles(tiling, job, limits, memory))
            for tiling in fitting
        }
        return dict(sorted(variants.items(), key=lambda named: named[1].cycles))

    def __init__(self, device: Device, job: Job, tiling: Tiling, local_memory: int) -> None:
        super().__init__(device, job, packing_of(job.topology), x_width=4 * quads(job.topology.sizes[0]))
        limits = self.queue.limits
        self._tile_rows = tiling.tile_rows
        copies = min(limits.largest_buffer // 4, job.workspace) // (self.packing.size * self.real.itemsize)
        concurrent_groups = limits.compute_units * _groups_per_unit(tiling, job, local_memory)
        self._most_groups = max(1, min(copies, concurrent_groups) // job.members)
        defines = {
            "VECTOR": 1,
            "TILE_ROWS": tiling.tile_rows,
            "PACKED_SIZE": self.packing.size,
            "LOCAL_QUADS": tiling.local_quads,
            "WEIGHTS_AT": tiling.weights_at,
            "HELD_QUADS": tiling.held_quads,
            "MOST_ROUNDS": tiling.most_rounds,
            **shape_defines(job, tiling.layers),
        }
        self._build("fused/fused_gpu.cl", defines, tiling.group_size, local_memory)
        self._persistent_groups = _schedule(tiling, job, limits, local_memory)[1]


def _quad_bytes(job: Job) -> int:
    return 4 * real_type(job.precision).itemsize


def _groups_per_unit(tiling: Tiling, job: Job, local_memory: int) -> int:
    """How many groups share a compute unit, by their local memory and a register file of 256 KB."""
    registers = tiling.group_size * (tiling.held_quads + 32) * _quad_bytes(job)
    return max(1, min(4, local_memory // (tiling.local_quads * _quad_bytes(job) + 1024), (1 << 18) // registers))


def _schedule(tiling: Tiling, job: Job, limits: Limits, local_memory: int) -> tuple[float, int]:
    """Return the cycles of a step done the best way, and its groups if that is the persistent kernel, or else 0."""
    tiles = ceil_div(job.rows, tiling.tile_rows)
    units = limits.compute_units
    most_sharing = _groups_per_unit(tiling, job, local_memory)

    def pass_by(groups: int) -> float:
        """The length of a pass in which each member has this many groups."""
        groups_per_unit = ceil_div(groups * job.members, units)
        tiles_per_unit = ceil_div(tiles * job.members, units) if groups > 1 else groups_per_unit * tiles
        return tiles_per_unit * (tiling.cycles + _TILE_LATENCY / min(groups_per_unit, most_sharing))

    def lone_update(parts: int) -> float:
        waves = ceil_div(job.members, units * most_sharing)
        return waves * ceil_div(job.topology.weight_count, tiling.group_size) * (900 + 600 * ceil_div(parts, 32))

    passing = pass_by(max(1, min(tiles, units * most_sharing // job.members)))
    collecting = 0.7 * job.topology.weight_count * max(job.members, min(tiles * job.members, units)) / units
    ways = [(max(2 * _LAUNCH_CYCLES, _LAUNCH_CYCLES + passing + collecting), 0), (pass_by(1) + lone_update(1), 1)]
    if limits.nvidia_capability and 1 < tiles <= units // job.members:
        ways.append((0.8 * _LAUNCH_CYCLES + passing + lone_update(tiles), tiles))
    # Where launches set the pace, the way that keeps the device least busy is still the safest.
    cycles, groups = min(ways)
    return cycles + 0.01 * passing, groups


def _step_cycles(tiling: Tiling, job: Job, limits: Limits, local_memory: int) -> float:
    return _MEASURED_OVER_PLANNED * _schedule(tiling, job, limits, local_memory)[0]


def _tilings(job: Job, local_memory: int, group_size: int) -> list[Tiling]:
    """All the tilings that fit this much local memory."""
    candidates = (
        tile(job.topology, group_size, tile_rows, _HELD_BYTES // _quad_bytes(job), near_weights=near_weights)
        for tile_rows in (4, 8, 16, 32, 64, 128, 256)
        for near_weights in (True, False)
    )
    spare = 64 + group_size * _quad_bytes(job) // 4  # for the sums of a persistent update
    return [tiling for tiling in candidates if tiling.local_quads * _quad_bytes(job) <= local_memory - spare]


def _best_tiling(job: Job, limits: Limits, local_memory: int, group_size: int) -> Tiling | None:
    fitting = _tilings(job, local_memory, group_size)
    return min(fitting, key=lambda tiling: _schedule(tiling, job, limits, local_memory)[0], default=None)


def _small_tiling(job: Job, limits: Limits, local_memory: int) -> Tiling | None:
    """A row for each item of a small group, if the job is long and its gradient still fits in the registers."""
    tiling = tile(job.topology, _SMALL_GROUP, _SMALL_GROUP, _HELD_BYTES // _quad_bytes(job), near_weights=True)
    is_long = job.members * job.rows >= 4 * _SMALL_GROUP * limits.compute_units and job.rows >= _SMALL_GROUP
    holds_all = all(fields["held"] >= 0 for fields in tiling.layers)
    return tiling if is_long and holds_all and _groups_per_unit(tiling, job, local_memory) > 1 else None
