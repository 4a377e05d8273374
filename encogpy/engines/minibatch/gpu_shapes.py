"""The shapes in which cl/minibatch/minibatch_gpu.cl can be built."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from encogpy.engines.engine import Job
from encogpy.engines.minibatch.gpu_layout import quads_of
from encogpy.runtime.devices import Limits
from encogpy.runtime.programs import Defines
from encogpy.runtime.reals import real_type
from encogpy.support.rounding import ceil_div, power_of_two_within

# The quads of a row that local memory holds at most.
_MOST_NEAR = 256
# The quads of local memory that hold the network's tables.
_TABLE_QUADS = 256
# The shared build has room for this many quads of a row's targets.
_SHARED_TARGET_QUADS = 8


@dataclass(frozen=True)
class EpochShape:
    """The kernel's defines. Sizes are in quads, and `warp_rows` is 0 without tensor cores."""

    group_size: int
    rows: int
    block: int
    warp_rows: int = 0
    near: int = _MOST_NEAR
    target_quads: int = _SHARED_TARGET_QUADS

    def __str__(self) -> str:
        return f"{self.rows} rows for {self.group_size} items, blocks of {self.block}"

    @property
    def defines(self) -> Defines:
        return {
            "GROUP_SIZE": self.group_size,
            "ROWS": self.rows,
            "BLOCK": self.block,
            "TENSOR": self.warp_rows > 0,
            "WARP_ROWS": self.warp_rows,
            "NEAR": self.near,
            "TARGET_QUADS": self.target_quads,
        }

    @property
    def local_quads(self) -> int:
        near = self.near + 4 * bool(self.warp_rows)
        partial = self.group_size * (self.warp_rows // 4 or max(self.rows, self.block + 1))
        return partial + self.rows * (2 * near + self.target_quads + 1) + _TABLE_QUADS


def plain_shapes(job: Job, limits: Limits) -> list[tuple[int, list[EpochShape]]]:
    """For each amount of local memory and size of group, boldest first, the shapes. The last is the shared one."""
    attempts = [(limits.hidden_local_memory, 512)] if limits.hidden_local_memory > 2 * limits.local_memory else []
    attempts += [(limits.local_memory, size) for size in (256, 128, 64, 32)]
    # An item's sums take half of its registers at most.
    most_sums = min(limits.make.item_registers, 128) * 2 // quad_bytes(job)
    sides = [(rows, block) for rows, block in product((4, 8, 16), (4, 16, 8)) if max(rows, block) <= max(most_sums, 4)]
    return [
        (memory, [EpochShape(size, *side) for side in sides])
        for memory, size in attempts
        if size <= min(limits.group_size, job.largest_group)
    ]


def tensor_shapes(job: Job, limits: Limits) -> list[tuple[int, list[EpochShape]]]:
    """The same for tensor cores."""
    shapes = [EpochShape(256, rows, 8, warp_rows=min(rows, 32)) for rows in (64, 32, 16)]
    return [(memory, shapes) for memory in limits.local_memories]


def quad_bytes(job: Job) -> int:
    return 4 * real_type(job.precision).itemsize


def fitted_shapes(job: Job, memory: int, shapes: list[EpochShape], *, is_shared: bool) -> Iterator[EpochShape]:
    """Size those shapes for a job that fit this much local memory. Shared ones have one size for most networks."""
    topology = job.topology
    target_quads = power_of_two_within(2 * ceil_div(topology.sizes[-1], 4) - 1)
    widest = min(_MOST_NEAR, max(32, power_of_two_within(2 * max(quads_of(topology)) - 1)))
    if is_shared:
        target_quads, widest = max(target_quads, _SHARED_TARGET_QUADS), _MOST_NEAR
    for shape in shapes:
        sized = (replace(shape, near=widest >> halvings, target_quads=target_quads) for halvings in range(7))
        fitting = (shape for shape in sized if shape.local_quads * quad_bytes(job) <= memory)
        if (fitted := next(fitting, None)) and fitted.near >= max(4, target_quads):
            yield fitted
