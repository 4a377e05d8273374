"""Copies of a buffer that travel to the host while it goes on, and cost it nothing until they are wanted."""

import os
import threading
import weakref
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from encogpy.errors import OpenCLError, warn
from encogpy.runtime.queue import Buffer, Marker, Queue

_LOCK = threading.RLock()


class Copy:
    """A buffer as it stood. Until it is first called, it lies in its mirror's memory."""

    def __init__(self, values: NDArray[Any], arrival: Marker, earlier: NDArray[Any]) -> None:
        self._values = values
        self._journey: tuple[Marker, NDArray[Any]] | None = arrival, earlier
        _unsettled.add(self)

    def __call__(self) -> NDArray[Any]:
        with _LOCK:
            if self._journey:
                (arrival, earlier), values = self._journey, self._values
                try:
                    arrival.wait()
                except OpenCLError as error:
                    warn(f"The latest weights were lost with their device, so these are the ones before. {error}")
                    values = earlier
                self._values, self._journey = values.copy(), None
                _unsettled.discard(self)
            return self._values


class Mirror:
    """It fills two blocks of pinned memory in turn."""

    def __init__(self, queue: Queue, buffer: Buffer) -> None:
        self._queue, self._buffer = queue, buffer
        self._blocks = list(queue.pinned(2 * buffer.count * buffer.dtype.itemsize).view(buffer.dtype).reshape(2, -1))
        self._copies: list[weakref.ref[Copy]] = []
        queue.read_into(self._blocks[0], buffer)
        # A network may outlive its trainer, and must not keep the queue alive.
        weakref.finalize(self, _settle, self._copies).atexit = False

    def copy(self) -> Copy:
        """The queue must have been waited for since the last one."""
        earlier, block = self._blocks
        _settle(self._copies[:-1])  # Its block is about to be filled again.
        copy = Copy(block, self._queue.start_reading(block, self._buffer), earlier)
        self._blocks, self._copies[:] = [block, earlier], [*self._copies[-1:], weakref.ref(copy)]
        return copy


def _settle(copies: Iterable[weakref.ref[Copy]]) -> None:
    for reference in copies:
        if copy := reference():
            copy()


_unsettled = weakref.WeakSet[Copy]()
if hasattr(os, "register_at_fork"):
    # A child has neither the driver nor its pinned memory.
    os.register_at_fork(before=lambda: _settle([weakref.ref(copy) for copy in _unsettled]))
