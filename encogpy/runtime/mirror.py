"""Copies of a buffer that travel to the host while it goes on, and cost it nothing until they are wanted."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable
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
        self._copies: list[weakref.ref[Callable[[], NDArray[Any]]]] = []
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


class _Pending:
    """A buffer's contents, which are read when it is first called. `known` has the last that any such has read."""

    def __init__(self, queue: Queue, buffer: Buffer, known: list[NDArray[Any]]) -> None:
        self._source: tuple[Queue, Buffer] | None = queue, buffer
        self._known = known
        _unsettled.add(self)

    def __call__(self) -> NDArray[Any]:
        with _LOCK:
            if self._source:
                queue, buffer = self._source
                try:
                    self._known[:] = [queue.read(buffer)]
                except OpenCLError as error:
                    warn(f"The latest weights were lost with their device, so some are earlier ones. {error}")
                self._source, self._known = None, self._known.copy()
                _unsettled.discard(self)
            return self._known[0]


class OnDemand:
    """For a buffer that is too large to copy after each call. Whoever changes it must replace what `later` gave."""

    def __init__(self, queue: Queue, buffer: Buffer) -> None:
        self._queue, self._buffer = queue, buffer
        self._known: list[NDArray[Any]] = []
        self._latest: list[weakref.ref[Callable[[], NDArray[Any]]]] = []
        weakref.finalize(self, _settle, self._latest).atexit = False

    def know(self, values: NDArray[Any]) -> None:
        """Keep these to fall back on, should the device be lost."""
        self._known[:] = [values]

    def later(self) -> Callable[[], NDArray[Any]]:
        """A function that returns the contents as they are when it is first called."""
        pending: Callable[[], NDArray[Any]] = _Pending(self._queue, self._buffer, self._known)
        self._latest[:] = [weakref.ref(pending)]
        return pending


def _settle(copies: Iterable[weakref.ref[Callable[[], NDArray[Any]]]]) -> None:
    for reference in copies:
        if copy := reference():
            copy()


_unsettled = weakref.WeakSet[Callable[[], NDArray[Any]]]()
if hasattr(os, "register_at_fork"):
    # A child has neither the driver nor its pinned memory.
    os.register_at_fork(before=lambda: _settle([weakref.ref(copy) for copy in _unsettled]))
