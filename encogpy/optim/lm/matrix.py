"""JᵀJ where the device's products left it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from encogpy.runtime.queue import Buffer, Queue
from encogpy.support.arrays import Floats, Integers


@dataclass(eq=False)
class DeviceMatrix:
    """Entry (i, j) is at `places[i, j]` among the sums. It lasts until its slot is used again."""

    queue: Queue
    sums: Buffer
    places: Integers

    @cached_property
    def _host_sums(self) -> Floats:
        return self.queue.read(self.sums)

    def diagonal(self) -> Floats:
        return self._host_sums.take(self.places.diagonal()).astype(np.float64)

    def __array__(self, *_: Any, **__: Any) -> Floats:
        return self._host_sums.astype(np.float64).take(self.places)


Matrix: TypeAlias = Floats | DeviceMatrix


def in_slot(queue: Queue, sums: Buffer, places: Integers, slots: dict[int, Buffer], slot: int) -> DeviceMatrix:
    """The matrix in these sums. Any slot but 0 has a copy of them, which outlasts the next matrix."""
    if slot:
        slots[slot] = slots.get(slot) or queue.allocate(sums.count, sums.dtype)
        queue.copy(slots[slot], sums)
    return DeviceMatrix(queue, slots.get(slot, sums), places)
