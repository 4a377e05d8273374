"""A queue that records how long everything takes."""

import time
from collections import deque
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

from numpy.typing import NDArray

from encogpy.runtime.devices import Device
from encogpy.runtime.driver import opencl
from encogpy.runtime.failures import translated
from encogpy.runtime.profile import Recorder
from encogpy.runtime.programs import Defines, Files
from encogpy.runtime.queue import Buffer, Kernel, Launch, Queue


class TimedQueue(Queue):
    """A queue that gives the times of its builds, copies and kernels to a recorder."""

    def __init__(self, device: Device, memory_limit: int | None, recorder: Recorder) -> None:
        super().__init__(device, memory_limit, opencl().command_queue_properties.PROFILING_ENABLE)
        self._recorder = recorder
        self._unfinished: deque[tuple[str, Any]] = deque()
        self._upload_seconds: WeakKeyDictionary[Buffer, float] = WeakKeyDictionary()
        self._last_user: WeakKeyDictionary[Buffer, str] = WeakKeyDictionary()

    def _record(self, kernel: str, stage: str, seconds: float) -> None:
        self._recorder.record(kernel, self.device.id, stage, seconds)

    def kernel(
        self,
        files: Files,
        name: str,
        defines: Defines,
        group_size: int,
        local_memory: int | None = None,
    ) -> Kernel:
        started = time.perf_counter()
        try:
            return super().kernel(files, name, defines, group_size, local_memory)
        finally:
            self._record(name, "build", time.perf_counter() - started)

    def write(self, buffer: Buffer, values: NDArray[Any], first: int = 0) -> None:
        self.wait()
        started = time.perf_counter()
        super().write(buffer, values, first)
        self._upload_seconds[buffer] = self._upload_seconds.get(buffer, 0) + time.perf_counter() - started

    def start_writing(self, buffer: Buffer, values: NDArray[Any]) -> None:
        self.write(buffer, values)

    def read_into(self, host: NDArray[Any], buffer: Buffer, first: int = 0) -> None:
        self.wait()
        started = time.perf_counter()
        super().read_into(host, buffer, first)
        if buffer in self._last_user:
            self._record(self._last_user[buffer], "download", time.perf_counter() - started)

    def read_together(self, *parts: tuple[Buffer, int, int]) -> list[NDArray[Any]]:
        return [self.read(*part) for part in parts]

    def run(self, launches: Iterable[Launch]) -> None:
        for launch in launches:
            name = launch.kernel.name
            for buffer in (argument for argument in launch.arguments if isinstance(argument, Buffer)):
                self._last_user[buffer] = name
                if buffer in self._upload_seconds:
                    self._record(name, "upload", self._upload_seconds.pop(buffer))
            with translated(self._running):
                self._unfinished.append((name, self._enqueue(launch)))

    def wait(self) -> None:
        super().wait()
        with translated(self._running):
            while self._unfinished:
                name, event = self._unfinished.popleft()
                self._record(name, "run", 1e-9 * (event.profile.end - event.profile.start))
