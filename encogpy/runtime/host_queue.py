"""A queue for PoCL on a CPU, where each command wakes a thread, and that takes as long as a small step."""

import os
import time
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from encogpy.runtime.failures import translated
from encogpy.runtime.queue import Buffer, Launch, Queue

# A wait up to this long is spent awake, since the host would take a good part of it to wake up.
_SHORT_SECONDS = 5e-4


class HostQueue(Queue):
    """PoCL's kernels work in the very memory that a map shows. So between launches, copies need no command."""

    _last_launch: Any = None
    _waits_are_short = True

    @cached_property
    def _views(self) -> WeakKeyDictionary[Buffer, NDArray[Any]]:
        return WeakKeyDictionary()

    def _view_of(self, buffer: Buffer) -> NDArray[Any]:
        if (view := self._views.get(buffer)) is None:
            access = self._cl.map_flags.READ | self._cl.map_flags.WRITE
            view = self._cl.enqueue_map_buffer(self._queue, buffer.handle, access, 0, (buffer.count,), buffer.dtype)[0]
            self._views[buffer] = view
        return view

    def _enqueue(self, launch: Launch) -> Any:
        self._last_launch = super()._enqueue(launch)
        return self._last_launch

    def start_writing(self, buffer: Buffer, values: NDArray[Any]) -> None:
        with translated(self._running):
            self._queue.finish()
            self._view_of(buffer)[: values.size] = values.ravel()

    def read_together(self, *parts: tuple[Buffer, int, int]) -> list[NDArray[Any]]:
        with translated(self._running):
            launch, deadline = self._last_launch, time.perf_counter() + _SHORT_SECONDS
            while launch and self._waits_are_short and launch.command_execution_status > 0:
                if time.perf_counter() > deadline:
                    break
                os.sched_yield()
            if launch:
                launch.wait()  # It raises if the launch has failed.
            self._queue.finish()
            self._waits_are_short, self._queued_seconds = time.perf_counter() < deadline, 0.0
            return [self._view_of(buffer)[first : first + count].copy() for buffer, first, count in parts]
