"""The order of each epoch's rows, made on the device: the host's side of cl/update/shuffle.cl."""

from collections.abc import Iterator

import numpy as np

from encogpy.nn.hashing import grid_width, order_key
from encogpy.runtime.queue import Launch, Queue
from encogpy.support.rounding import ceil_div, power_of_two_within

# Short epochs are ordered many at a time, so that one launch can run them all.
_MOST_POSITIONS, _MOST_EPOCHS = 1 << 18, 256


def _as_int32(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


class Orders:
    def __init__(self, queue: Queue, rows: int, seed: int, workspace: int) -> None:
        self._rows = rows
        self._key = order_key(seed)
        on_cpu = queue.device.kind == "cpu"
        self._held = power_of_two_within(min(_MOST_EPOCHS, min(_MOST_POSITIONS, workspace // 16) // rows))
        self.buffer = queue.allocate(self._held * rows, np.int32)
        items = 1 if on_cpu else power_of_two_within(min(queue.limits.group_size, 128))
        self._kernel = queue.kernel("update/shuffle.cl", "order_rows", {"DOUBLE": False, "VECTOR": 1}, items)
        self._groups = min(ceil_div(rows, 4096 if on_cpu else items), 8 * queue.limits.compute_units)
        self.ready = range(0)

    def starting_at(self, epoch: int, wanted: int) -> Iterator[Launch]:
        """Make `ready` hold this epoch, and as many of those that are wanted after it as the ring can."""
        if epoch in self.ready:
            return
        # A loop of single epochs gets longer and longer stretches.
        count, self.ready = min(self._held, max(wanted, 2 * len(self.ready))), range(0)
        counts = (self._rows, grid_width(self._rows), _as_int32(self._key), _as_int32(epoch), epoch % self._held)
        yield self._kernel.launch(self._groups, count, *counts, self._held, self.buffer)
        self.ready = range(epoch, epoch + count)
