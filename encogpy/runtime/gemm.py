"""The host's side of cl/gemm/product.cl: the tile shapes on offer, and what each is expected to cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from encogpy.runtime.devices import Limits
from encogpy.runtime.programs import Defines
from encogpy.runtime.reals import vector_width
from encogpy.support.rounding import ceil_div, round_up

_CPU_SCHEDULE, _GPU_SCHEDULE, _TENSOR_SCHEDULE, _WARPGROUP_SCHEDULE = 1, 2, 3, 4


@dataclass(frozen=True, eq=False)
class Tiles:
    """One way to compute m-by-n tiles. Costs are in cycles, and are only compared with each other."""

    m: int
    n: int
    k: int
    group_size: int
    vector: int
    extra_defines: Defines
    # Rows and columns are worked on in pieces of this size, so a tile at an edge costs less.
    piece: tuple[int, int]
    multiplications_per_cycle: float
    cycles_per_result: float
    # The groups that fit on a compute unit together, and so hide each other's waiting.
    sharing: int = 1
    start_cycles: float = 0
    stage_cycles: float = 0

    def __str__(self) -> str:
        return f"tiles of {self.m} by {self.n}{' by wgmma' * self.needs_warpgroups}"

    @property
    def needs_warpgroups(self) -> bool:
        return self.extra_defines["SCHEDULE"] == _WARPGROUP_SCHEDULE

    @property
    def is_upright(self) -> bool:
        """Whether its left operand can be read across, for which tensor cores need 32 values in a line."""
        return self.m >= min(32, self.n)

    @property
    def defines(self) -> Defines:
        sizes = {"TILE_M": self.m, "TILE_N": self.n, "TILE_K": self.k}
        return {**sizes, "GROUP_SIZE": self.group_size, "VECTOR": self.vector, **self.extra_defines}

    def work(self, rows: int, columns: int, depth: int) -> tuple[float, float]:
        """The cycles that one group computes, and those that it waits, for all the tiles of a product."""
        tiles = ceil_div(rows, self.m) * ceil_div(columns, self.n)
        worked = round_up(rows, self.piece[0]) * round_up(columns, self.piece[1])
        # Idle warps free the arithmetic units, but not the tile's place on the compute unit.
        worked = worked if self.group_size == 1 else (2 * worked + tiles * self.m * self.n) // 3
        steps = round_up(depth, 1 if self.group_size == 1 else self.k)
        busy = worked * steps / self.multiplications_per_cycle + rows * columns * self.cycles_per_result
        # An item waits for memory once for each batch of its results.
        batches = 1 + self.m * min(self.n, columns) / (64 * self.group_size)
        return busy, tiles * (batches * self.start_cycles + ceil_div(depth, self.k) * self.stage_cycles)

    def launch_cycles(self, groups: int, busy: float, waiting: float, units: int) -> float:
        """The length of a launch whose groups are each this busy."""
        turns = ceil_div(groups, units)
        # A group that has its unit to itself leaves gaps that others would fill.
        busy *= (1 + 1 / min(turns, self.sharing)) / (1 + 1 / self.sharing)
        return turns * busy + ceil_div(turns, self.sharing) * waiting


def cpu_strip(native_width: int) -> int:
    """The vectors across a block of six rows that a CPU's registers can hold."""
    return 4 if native_width >= 16 else 2


def cpu_tiles(native_width: int, real: np.dtype[Any]) -> list[Tiles]:
    vector = vector_width(native_width, real)
    strip = cpu_strip(native_width)
    # The copy of b stays in the second-level cache, and the largest tile within 480 KB of a thread's stack.
    n, k = 512 // real.itemsize, 1024 // real.itemsize
    return [
        Tiles(
            *(m, n, k, 1, vector, {"SCHEDULE": _CPU_SCHEDULE, "STRIP": strip}),
            piece=(6, vector),
            multiplications_per_cycle=2 * vector / (1 + 12 / m + 4 / n),
            cycles_per_result=8 / vector,
        )
        for m in (528, 240, 144, 48)
    ]


def gpu_tiles(limits: Limits, real: np.dtype[Any], local_memory: int, group_size: int) -> list[Tiles]:
    offered = []
    for m, n, k, quads_m, quads_n, rate in (
        (128, 128, 8, 2, 2, 90),
        (128, 64, 16, 2, 1, 75),
        (64, 64, 16, 1, 1, 58),
        (32, 32, 32, 1, 1, 40),
        (16, 16, 8, 1, 1, 12),
        (4, 4, 4, 1, 1, 1),
    ):
        items = m * n // (16 * quads_m * quads_n)
        size = (max((m + 1) * (n + 4), 2 * k * (m + n + 8)) + items) * real.itemsize + 64
        if items <= group_size and size <= local_memory and quads_m * quads_n * real.itemsize <= 16:
            defines = {"SCHEDULE": _GPU_SCHEDULE, "QUADS_M": quads_m, "QUADS_N": quads_n}
            sharing = max(1, min(local_memory // size, 1024 // items // max(quads_m, quads_n)))
            offered.append(Tiles(m, n, k, items, 4, defines, (m, n), rate, 0.3, sharing, 2000, 400))
    return offered[:4]


# m, n, k, blocks of a warp (m, n), stages, and the multiplications in a cycle as measured on an H100.
# A group must copy a stage at least 8 lines at a time (4, for floats along k), or the kernel's shuffle breaks.
_HALF_SHAPES = (
    (128, 128, 64, 4, 4, 2, 900),
    (128, 64, 32, 2, 4, 4, 560),
    (64, 64, 64, 2, 2, 3, 420),
    (32, 128, 32, 2, 2, 4, 320),
    (32, 32, 64, 1, 1, 4, 170),
)
_SPLIT_SHAPES = (
    (128, 64, 32, 4, 2, 3, 150),
    (64, 64, 32, 2, 2, 3, 130),
    (32, 128, 32, 2, 2, 3, 105),
    (32, 32, 64, 1, 1, 4, 60),
    (16, 128, 64, 1, 2, 4, 85),
)


def tensor_tiles(limits: Limits, half: bool) -> list[Tiles]:
    offered = []
    for m, n, k, blocks_m, blocks_n, stages, rate in _HALF_SHAPES if half else _SPLIT_SHAPES:
        items = 32 * m * n // (256 * blocks_m * blocks_n)
        stage = (m + n) * k * (2 if half else 4)
        size = max(4 * (m + 1) * (n + 8), stages * stage) + 4 * items + 1024
        if size <= limits.hidden_local_memory:
            defines = {"SCHEDULE": _TENSOR_SCHEDULE, "BLOCKS_M": blocks_m, "BLOCKS_N": blocks_n, "STAGES": stages}
            registers = items * min(255, (8 if half else 16) * blocks_m * blocks_n + 180)
            sharing = max(1, min(limits.hidden_local_memory // size, 65536 // registers))
            piece = (16 * blocks_m, 16 * blocks_n)
            offered.append(Tiles(m, n, k, items, 4, defines, piece, rate, 0.25, sharing, 2000, 150))
    return offered


def warpgroup_tiles(limits: Limits) -> list[Tiles]:
    """For halves. They need `soundness.require_warpgroups`. Tiles twice as large were no faster on an H100."""
    if limits.nvidia_capability != 90:
        return []
    defines = {"SCHEDULE": _WARPGROUP_SCHEDULE, "BLOCKS_M": 2, "STAGES": 3}
    return [Tiles(128, 128, 64, 128, 4, defines, (128, 128), 1400, 0.25, 2, 2000, 50)]


def cheapest(offered: list[Tiles], limits: Limits, rows: int, columns: int, depth: int, products: int = 1) -> Tiles:
    """The tiles for products in which each group takes one tile."""

    def cycles(tiles: Tiles) -> float:
        count = ceil_div(rows, tiles.m) * ceil_div(columns, tiles.n)
        busy, waiting = tiles.work(rows, columns, depth)
        return tiles.launch_cycles(products * count, busy / count, waiting / count, limits.compute_units)

    return min(offered, key=cycles)
