"""The partial sums that a pass leaves on the device, and how the kernels that add them up are launched."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Buffer, Kernel, Launch, Queue
from encogpy.runtime.reals import vector_width
from encogpy.support.rounding import ceil_div, power_of_two_within

# A GPU's items take large networks' weights in quads, which keeps more of them on their way from memory.
_LEAST_IN_QUADS = 1 << 16


@dataclass(frozen=True)
class Sums:
    """`loss_parts` partial losses and `parts` partial gradients for each member."""

    losses: Buffer
    loss_parts: int
    gradients: Buffer
    parts: int


def slices_for(vectors: int, parts: int, groups: int, group_size: int) -> int:
    """Return the slices of a GPU's group that share the parts of a gradient, if the groups have items to spare."""
    return power_of_two_within(min(groups * group_size // vectors, ceil_div(parts, 2), group_size // 8))


class Reduction:
    def __init__(self, queue: Queue, real: np.dtype[Any], packed_size: int, members: int, largest_group: int) -> None:
        self._queue = queue
        self._real = real
        self._packed_size = packed_size
        self._members = members
        self._on_cpu = queue.device.kind == "cpu"
        self.vector = vector_width(queue.limits.vector_width, real) if self._on_cpu else 1
        if not self._on_cpu and packed_size >= _LEAST_IN_QUADS and members * packed_size >= 4 * _LEAST_IN_QUADS:
            self.vector = 4
        self.group_size = 1 if self._on_cpu else power_of_two_within(min(queue.limits.group_size, largest_group, 256))
        self.vectors = packed_size // self.vector
        self._losses = self._gradients = queue.allocate(0, real)

    def partial_sums(self, loss_parts: int, parts: int) -> Sums:
        """Return buffers for a pass's sums, which the next pass may reuse."""
        self._losses = self._queue.at_least(self._losses, self._members * loss_parts)
        self._gradients = self._queue.at_least(self._gradients, self._members * parts * self._packed_size)
        return Sums(self._losses, loss_parts, self._gradients, parts)

    @cached_property
    def totals(self) -> Sums:
        allocate = self._queue.allocate
        return Sums(allocate(self._members, self._real), 1, allocate(self._members * self._packed_size, self._real), 1)

    def kernel(self, file: str, name: str, defines: Defines) -> Kernel:
        shared = {"DOUBLE": self._real == np.float64, "VECTOR": self.vector, "GROUP_SIZE": self.group_size}
        return self._queue.kernel(file, name, {**shared, **defines}, self.group_size)

    def shape(self, parts: int) -> tuple[int, int]:
        """Return the groups, and the slices in each, that add up `parts` gradients soonest."""
        units = self._queue.limits.compute_units
        if self._on_cpu:
            # Waking another thread costs as much as adding a few thousand vectors.
            return max(1, min(ceil_div(units, self._members), self.vectors * (parts + 8) // 8192)), 1
        most_groups = ceil_div(4 * units, self._members)
        slices = slices_for(self.vectors, parts, most_groups, self.group_size)
        return min(most_groups, ceil_div(self.vectors * slices, self.group_size)), slices

    @cached_property
    def _fold(self) -> Kernel:
        return self.kernel("update/fold.cl", "fold", {})

    def fold(self, sums: Sums, *, restart: bool) -> Launch:
        groups, slices = self.shape(sums.parts) if sums.parts else (1, 1)
        counts = (restart, self.vectors if sums.parts else 0, slices, sums.loss_parts, sums.parts)
        totals = self.totals
        return self._fold.launch(
            groups, self._members, *counts, sums.losses, sums.gradients, totals.losses, totals.gradients
        )
