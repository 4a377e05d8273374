"""The host's side of cl/gemm/product.cl: the tile shapes on offer, and what each is expected to cost."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from encogpy.runtime.devices import Limits
from encogpy.runtime.programs import Defines
from encogpy.runtime.reals import vector_width
from encogpy.support.rounding import ceil_div, round_up

_CPU_SCHEDULE = 1
_GPU_SCHEDULE = 2
_TENSOR_SCHEDULE = 3
_WARPGROUP_SCHEDULE = 4
_DOUBLE_SCHEDULE = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Tiles:
    """One way to compute m-by-n tiles. A group takes `k` of the depth at a time. Costs are in cycles."""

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
    # Items take a row's results side by side, so one that fills few of these columns costs as much as a full one.
    result_columns: int = 1
    # The groups that fit on a compute unit together, and so hide each other's waiting.
    sharing: int = 1
    start_cycles: float = 0
    stage_cycles: float = 0

    def __str__(self) -> str:
        return f"tiles of {self.m} by {self.n}{' by wgmma' * self.needs_warpgroups}"

    @property
    def needs_warpgroups(self) -> bool:
        """Whether it multiplies by Hopper's `wgmma`."""
        return self.extra_defines["SCHEDULE"] == _WARPGROUP_SCHEDULE

    @property
    def item_vectors(self) -> int:
        """The vectors across a tile whose results one of a GPU's items gets."""
        return int(self.extra_defines.get("QUADS_N", 1))

    @property
    def is_upright(self) -> bool:
        """Whether its left operand can be read across, for which tensor cores need 32 values in a line."""
        return self.m >= min(32, self.n)

    @property
    def defines(self) -> Defines:
        """What cl/gemm/product.cl is built with."""
        sizes = {"TILE_M": self.m, "TILE_N": self.n, "TILE_K": self.k}
        return {**sizes, "GROUP_SIZE": self.group_size, "VECTOR": self.vector, **self.extra_defines}

    def work(self, rows: int, columns: int, depth: int) -> tuple[float, float]:
        """The cycles that one group computes, and those that it waits, for all the tiles of a product."""
        tiles = ceil_div(rows, self.m) * ceil_div(columns, self.n)
        worked = round_up(rows, self.piece[0]) * round_up(columns, self.piece[1])
        # Idle warps free the arithmetic units, but not the tile's place on the compute unit.
        worked = worked if self.group_size == 1 else (2 * worked + tiles * self.m * self.n) // 3
        steps = round_up(depth, 1 if self.group_size == 1 else self.k)
        results = rows * round_up(columns, self.result_columns)
        busy = worked * steps / self.multiplications_per_cycle + results * self.cycles_per_result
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
    """Return the tiles for a CPU whose vectors hold this many floats."""
    vector = vector_width(native_width, real)
    strip = cpu_strip(native_width)
    # The copy of b stays in the second-level cache, and the largest tile within 480 KB of a thread's stack.
    n, k = 512 // real.itemsize, 1024 // real.itemsize
    return [
        Tiles(
            m=m,
            n=n,
            k=k,
            group_size=1,
            vector=vector,
            extra_defines={"SCHEDULE": _CPU_SCHEDULE, "STRIP": strip},
            piece=(6, vector),
            multiplications_per_cycle=2 * vector / (1 + 12 / m + 4 / n),
            cycles_per_result=8 / vector,
        )
        for m in (528, 240, 144, 48)
    ]


class _Shape(NamedTuple):
    """A GPU's tile. An item takes `down` by `across` quads of it, or on tensor cores a warp that many blocks."""

    m: int
    n: int
    k: int
    down: int
    across: int
    # The multiplications in a cycle, as measured on an H100.
    rate: int
    # The slices of the depth that are on their way to local memory at once.
    stages: int = 2


_PORTABLE_SHAPES = (
    _Shape(m=128, n=128, k=8, down=4, across=2, rate=108),
    _Shape(m=128, n=64, k=8, down=2, across=2, rate=100),
    _Shape(m=64, n=64, k=16, down=2, across=1, rate=80),
    _Shape(m=64, n=64, k=8, down=1, across=1, rate=58),
    _Shape(m=32, n=32, k=32, down=1, across=1, rate=40),
    _Shape(m=16, n=16, k=8, down=1, across=1, rate=12),
    _Shape(m=4, n=4, k=4, down=1, across=1, rate=1),
)
# A group must copy a stage at least 8 lines at a time (4, for floats along k), or the kernel's shuffle breaks.
_HALF_SHAPES = (
    _Shape(m=128, n=128, k=64, down=4, across=4, rate=900, stages=2),
    _Shape(m=128, n=64, k=32, down=2, across=4, rate=560, stages=4),
    _Shape(m=64, n=64, k=64, down=2, across=2, rate=420, stages=3),
    _Shape(m=32, n=128, k=32, down=2, across=2, rate=320, stages=4),
    _Shape(m=32, n=32, k=64, down=1, across=1, rate=170, stages=4),
)
_SPLIT_SHAPES = (
    _Shape(m=128, n=64, k=32, down=4, across=2, rate=150, stages=3),
    _Shape(m=64, n=64, k=32, down=2, across=2, rate=130, stages=3),
    _Shape(m=32, n=128, k=32, down=2, across=2, rate=105, stages=3),
    _Shape(m=32, n=32, k=64, down=1, across=1, rate=60, stages=4),
    _Shape(m=16, n=128, k=64, down=1, across=2, rate=85, stages=4),
)
_DOUBLE_SHAPES = (
    _Shape(m=128, n=64, k=16, down=2, across=2, rate=74, stages=3),
    _Shape(m=64, n=64, k=16, down=2, across=2, rate=80, stages=3),
    _Shape(m=32, n=32, k=32, down=1, across=1, rate=62, stages=3),
)
_TENSOR_SHAPES = {"half": _HALF_SHAPES, "float32": _SPLIT_SHAPES, "float64": _DOUBLE_SHAPES}
# The speed of the portable tiles in float64, over that in float32.
_DOUBLE_SHARE = 0.4
# How long a GPU's group waits for its first operands.
_START_CYCLES = 2000


def gpu_tiles(limits: Limits, real: np.dtype[Any], local_memory: int, group_size: int) -> list[Tiles]:
    """Return the four largest tiles in plain OpenCL that fit this local memory and size of group."""
    offered: list[Tiles] = []
    for m, n, k, down, across, rate, stages in _PORTABLE_SHAPES:
        items = m * n // (16 * down * across)
        size = (stages * k * (m + n + 8) + items + m) * real.itemsize + 64
        # An item's sums take half of its registers at most.
        fits_registers = 4 * down * across * real.itemsize <= ceil_div(limits.make.item_registers, 2)
        is_new = all((m, n) != (tiles.m, tiles.n) for tiles in offered)
        if items <= group_size and size <= local_memory and fits_registers and is_new:
            tiles = Tiles(
                m=m,
                n=n,
                k=k,
                group_size=items,
                vector=4,
                extra_defines={"SCHEDULE": _GPU_SCHEDULE, "QUADS_M": down, "QUADS_N": across},
                piece=(m, n),
                multiplications_per_cycle=rate * (1 if real == np.float32 else _DOUBLE_SHARE),
                cycles_per_result=0.3,
                sharing=max(1, min(limits.unit_local_memory // size, 1024 // items // max(down, across))),
                start_cycles=_START_CYCLES,
                stage_cycles=400,
            )
            offered.append(tiles)
    return offered[:4]


def tensor_tiles(limits: Limits, precision: str, local_memory: int) -> list[Tiles]:
    """Return the tiles for tensor cores: of halves, of floats that are split in two, or of doubles."""
    half, is_double = precision == "half", precision == "float64"
    real_bytes, schedule = (8, _DOUBLE_SCHEDULE) if is_double else (4, _TENSOR_SCHEDULE)
    offered = []
    for m, n, k, down, across, rate, most_stages in _TENSOR_SHAPES[precision]:
        items = 32 * m * n // (256 * down * across)
        stage = (m + n) * k * (2 if half else real_bytes)
        spare = real_bytes * items + 1024
        stages = max(2, min(most_stages, (local_memory - spare) // stage))
        size = max(real_bytes * (m + 1) * (n + 8), stages * stage) + spare
        if size <= local_memory:
            registers = items * min(255, (8 if half else 16) * down * across + 180)
            tiles = Tiles(
                m=m,
                n=n,
                k=k,
                group_size=items,
                vector=4,
                extra_defines={"SCHEDULE": schedule, "BLOCKS_M": down, "BLOCKS_N": across, "STAGES": stages},
                piece=(16 * down, 16 * across),
                multiplications_per_cycle=rate,
                cycles_per_result=0.25,
                result_columns=n,
                sharing=max(1, min(limits.unit_local_memory // size, 65536 // registers)),
                start_cycles=_START_CYCLES,
                stage_cycles=150,
            )
            offered.append(tiles)
    return offered


def warpgroup_tiles(limits: Limits) -> list[Tiles]:
    """Return Hopper's tiles for halves, which need `soundness.require_warpgroups`."""
    if limits.nvidia_capability != 90:
        return []
    # Tiles twice as large were no faster on an H100.
    tiles = Tiles(
        m=128,
        n=128,
        k=64,
        group_size=128,
        vector=4,
        extra_defines={"SCHEDULE": _WARPGROUP_SCHEDULE, "BLOCKS_M": 2, "STAGES": 3},
        piece=(128, 128),
        multiplications_per_cycle=1400,
        cycles_per_result=0.25,
        result_columns=128,
        sharing=2,
        start_cycles=_START_CYCLES,
        stage_cycles=50,
    )
    return [tiles]


def cheapest(offered: list[Tiles], limits: Limits, rows: int, columns: int, depth: int, products: int = 1) -> Tiles:
    """The tiles for products in which each group takes one tile."""

    def cycles(tiles: Tiles) -> float:
        count = ceil_div(rows, tiles.m) * ceil_div(columns, tiles.n)
        busy, waiting = tiles.work(rows, columns, depth)
        return tiles.launch_cycles(products * count, busy / count, waiting / count, limits.compute_units)

    return min(offered, key=cycles)
