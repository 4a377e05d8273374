"""One ordered stream of work on a device: buffers, copies and launches.

Limits are checked here before a driver sees them, because some drivers abort the process instead.
"""

import weakref
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from encogpy.errors import OutOfOpenCLResources
from encogpy.runtime.devices import Device, handle_of, limits_of
from encogpy.runtime.driver import opencl
from encogpy.runtime.failures import (
    INVALID_BUFFER_SIZE,
    OUT_OF_DEVICE_MEMORY,
    OUT_OF_RESOURCES,
    USE_LESS,
    translated,
)
from encogpy.runtime.programs import Defines, Files, KernelObject, built, context_of, source_of
from encogpy.support.arrays import slices
from encogpy.support.rounding import round_up

# Buffers are whole multiples of this, and have this much to spare for a vector load at their end.
_SPARE_BYTES = 128
# The host waits once about this much work is queued, because Ctrl-C is heard only between waits.
_QUEUED_SECONDS = 0.15
# Work is cut into launches of about this length at most, because display drivers reset one after 2 s.
LAUNCH_SECONDS = 0.2
_CHOOSE_ANOTHER = "Choose another engine or device."
_MOST_PINNED_BYTES = 1 << 24
# Pinning takes milliseconds however little it pins, so the first block should also be the last.
_LEAST_PINNED_BYTES = 1 << 16
# NVIDIA's driver mishandles a fill of 2 GiB or more.
_MOST_FILL_BYTES = 1 << 30
# The copies to the device that may be on their way at once.
_MOST_WRITES = 4
# Waiting for a copy of up to this many values would take longer than the copy.
FEW_VALUES = 1 << 16


class OverLimit(OutOfOpenCLResources):
    """A buffer was refused here, before the driver saw it."""


class GroupLimit(OutOfOpenCLResources):
    """A built kernel allows fewer items in a group than its device does."""

    allowed = 1


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array of `count` elements on a device."""

    handle: Any
    count: int
    dtype: np.dtype[Any]


Argument: TypeAlias = Buffer | int


class Kernel:
    """A kernel and the arguments that are set on it. It belongs to one queue, and so to one thread."""

    def __init__(self, held: KernelObject, name: str, group_size: int) -> None:
        self.name = name
        self._held, self.handle = held, held.handle
        weakref.finalize(self, held.give_back)
        self.group_size = group_size
        self._arguments: tuple[Argument, ...] | None = None

    def bind(self, arguments: tuple[Argument, ...]) -> None:
        """Set the kernel's arguments, unless it still has these."""
        if arguments is self._arguments or arguments == self._arguments:
            return
        if self._arguments is None:
            self._held.declare([None if isinstance(a, Buffer) else np.int32 for a in arguments])
        self._arguments = ()  # An interrupt must not leave a false record.
        self.handle.set_args(*[a.handle if isinstance(a, Buffer) else a for a in arguments])
        self._arguments = arguments

    def launch(self, groups: int, members: int, *arguments: Argument) -> "Launch":
        """Describe a launch with this many groups for each member. `Queue.run` queues it."""
        return Launch(self, arguments, (groups * self.group_size, members), (self.group_size, 1))


@dataclass(frozen=True, slots=True)
class Launch:
    """A kernel call, ready to be queued any number of times. `seconds` is a high estimate of the work that it ends."""

    kernel: Kernel
    arguments: tuple[Argument, ...]
    global_size: tuple[int, int]
    local_size: tuple[int, int]
    seconds: float = 0.0


@dataclass(frozen=True)
class Marker:
    """A point in a queue."""

    event: Any
    action: str

    def wait(self) -> None:
        """Wait until the device has passed this point."""
        with translated(self.action):
            self.event.wait()


def _size_text(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size:,} bytes"


class Queue:
    """The buffers, kernels and launches of one job on a device. Its work runs in the order in which it is queued."""

    def __init__(self, device: Device, memory_limit: int | None = None, properties: int = 0) -> None:
        self._memory_limit = memory_limit
        # The most bytes that were held or asked for at one time.
        self.demand = 0
        # If the last kernel was refused for the size of its group, the size that it allows.
        self.group_limit: int | None = None
        # Whether the kernels that are built from now on may take numbers below the normal range for 0.
        self.flushes_denormals = False
        self._queued_seconds = 0.0
        # Each keeps its array alive, and dropping one waits for it.
        self._writes: deque[Any] = deque(maxlen=_MOST_WRITES)
        self.device = device
        self.limits = limits_of(device)
        self._cl = opencl()
        self._context = context_of(device)
        self._buffers: weakref.WeakSet[Buffer] = weakref.WeakSet()
        self._pinned: NDArray[np.uint8] = np.empty(0, np.uint8)
        # The layout of the last `read_together` through pinned memory, and its arrays there.
        self._staging: tuple[object, list[NDArray[Any]]] = None, []
        self._running = f"running kernels on {device}"
        with translated(f"opening {device}"):
            self._queue = self._cl.CommandQueue(self._context, properties=properties)

    def kernel(
        self,
        files: Files,
        name: str,
        defines: Defines,
        group_size: int,
        local_memory: int | None = None,
    ) -> Kernel:
        """Build a kernel and check that the device can run it. `local_memory` overrides the stated limit.

        A kernel that is not built for one GROUP_SIZE gets smaller groups if it must.
        """
        source = source_of(files, {**self.limits.defines, **defines})
        program = built(self.device, source, flushes_denormals=self.flushes_denormals)
        info = self._cl.kernel_work_group_info
        device = handle_of(self.device)
        with translated(f"loading the {name} kernel"):
            kernel = Kernel(program.take_kernel(name), name, group_size)
            items = kernel.handle.get_work_group_info(info.WORK_GROUP_SIZE, device)
            local_bytes = kernel.handle.get_work_group_info(info.LOCAL_MEM_SIZE, device)
        # NVIDIA reports 256 for every kernel, though it fits one that names its size into the registers.
        items = self.limits.group_size if self.limits.nvidia_capability else items
        if "GROUP_SIZE" not in defines:
            kernel.group_size = min(group_size, items)
        self.group_limit = items if kernel.group_size > items else None

        def excess(needed: int, what: str, limit: int) -> str:
            return (
                f"The {name} kernel needs {needed:,} {what}, and {self.device} allows it {limit:,}. {_CHOOSE_ANOTHER}"
            )

        if self.group_limit:
            error = GroupLimit(excess(group_size, "work items in a group", items), OUT_OF_RESOURCES)
            error.allowed = items
            raise error
        if local_bytes > (limit := local_memory or self.limits.local_memory):
            raise OutOfOpenCLResources(excess(local_bytes, "bytes of local memory", limit), OUT_OF_RESOURCES)
        return kernel

    @property
    def held(self) -> int:
        """The bytes of its buffers that are still in use."""
        return sum(buffer.handle.size for buffer in self._buffers)

    def allocate(self, count: int, dtype: DTypeLike) -> Buffer:
        """Return a buffer of zeros. Filling it makes a driver that allocates lazily fail now, not mid-run."""
        dtype = np.dtype(dtype)
        size = (-(-count * dtype.itemsize // _SPARE_BYTES) + 1) * _SPARE_BYTES
        held = self.held
        self.demand = max(self.demand, held + size)
        for needed, limit, what, code in (
            (size, self.limits.largest_buffer, f"in one buffer, and {self.device}", INVALID_BUFFER_SIZE),
            (held + size, self.limits.memory, f"in all, and {self.device}", OUT_OF_DEVICE_MEMORY),
            (held + size, self._memory_limit, "at least, and the memory limit", OUT_OF_DEVICE_MEMORY),
        ):
            if limit and needed > limit:
                raise OverLimit(f"This needs {_size_text(needed)} {what} allows {_size_text(limit)}. {USE_LESS}", code)
        flags = self._cl.mem_flags.READ_WRITE
        if self.device.kind == "cpu":
            flags |= self._cl.mem_flags.ALLOC_HOST_PTR  # Without it, PoCL aborts when memory runs out.
        with translated(f"allocating {_size_text(size)} on {self.device}"):
            buffer = Buffer(self._cl.Buffer(self._context, flags, size), count, dtype)
            self._fill_with_zeros(buffer)
        self._buffers.add(buffer)
        return buffer

    def _fill_with_zeros(self, buffer: Buffer) -> None:
        for part in slices(0, buffer.handle.size, _MOST_FILL_BYTES):
            # PoCL's CUDA driver aborts on a longer pattern.
            self._cl.enqueue_fill_buffer(
                self._queue, buffer.handle, np.uint32(0), part.start, part.stop - part.start
            ).wait()

    def clear(self, buffer: Buffer) -> None:
        """Set a buffer to 0, after all that is queued."""
        with translated(self._running):
            self._fill_with_zeros(buffer)

    def lend(self, values: NDArray[Any], for_results: bool = False) -> Buffer:
        """Let a CPU's kernels read a flat array where it lies. Keep the buffer until they have run.

        Results are certain to be in the array only after `read_into` it, which copies nothing if they are there.
        """
        kinds = self._cl.mem_flags
        flags = kinds.USE_HOST_PTR | (kinds.WRITE_ONLY if for_results else kinds.READ_ONLY)
        with translated(f"copying to {self.device}"):
            return Buffer(self._cl.Buffer(self._context, flags, hostbuf=values), values.size, values.dtype)

    def marker(self) -> Marker:
        """Mark the end of all that is queued, and make sure that it has started."""
        with translated(self._running):
            event = self._cl.enqueue_marker(self._queue)
            self._queue.flush()
        return Marker(event, self._running)

    def flush(self) -> None:
        """Make sure that all that is queued has started."""
        with translated(self._running):
            self._queue.flush()

    def at_least(self, buffer: Buffer, count: int) -> Buffer:
        """Return the buffer if it has room for `count` elements, or else a new one that has."""
        return buffer if buffer.count >= count else self.allocate(count, buffer.dtype)

    def upload(self, values: NDArray[Any]) -> Buffer:
        """Return a new buffer with these values."""
        buffer = self.allocate(values.size, values.dtype)
        self.write(buffer, values)
        return buffer

    def write(self, buffer: Buffer, values: NDArray[Any], first: int = 0) -> None:
        """Copy values into a buffer, from element `first` on, after all that is queued."""
        host = np.ascontiguousarray(values, dtype=buffer.dtype)
        with translated(f"copying to {self.device}"):
            if host.size:  # OpenCL refuses a copy of nothing.
                self._cl.enqueue_copy(self._queue, buffer.handle, host, dst_offset=first * host.itemsize)

    def start_writing(self, buffer: Buffer, values: NDArray[Any]) -> None:
        """As `write`, but with no wait. The values must stay as they are until the next read."""
        host = np.ascontiguousarray(values, dtype=buffer.dtype)
        with translated(self._running):
            self._writes.append(self._cl.enqueue_copy(self._queue, buffer.handle, host, is_blocking=False))

    def read(self, buffer: Buffer, first: int = 0, count: int | None = None) -> NDArray[Any]:
        """Wait for all that is queued, and return a buffer's elements."""
        host = np.empty(buffer.count - first if count is None else count, buffer.dtype)
        self.read_into(host, buffer, first)
        return host

    def read_into(self, host: NDArray[Any], buffer: Buffer, first: int = 0) -> None:
        """Wait for all that is queued, and fill `host` from element `first` on."""
        with translated(self._running):
            if host.size:
                self._cl.enqueue_copy(self._queue, host, buffer.handle, src_offset=first * host.itemsize)
                self._queued_seconds = 0.0

    def start_reading(self, host: NDArray[Any], buffer: Buffer) -> Marker:
        """Dropping the marker waits for the copy."""
        with translated(self._running):
            event = self._cl.enqueue_copy(self._queue, host, buffer.handle, is_blocking=False)
            self._queue.flush()
        return Marker(event, self._running)

    def read_together(self, *parts: tuple[Buffer, int, int]) -> list[NDArray[Any]]:
        """Read (buffer, first, count) several times over, with one wait."""
        layout = [(buffer.dtype, count) for buffer, _, count in parts]
        with translated(self._running):
            hosts = self._staging[1] if layout == self._staging[0] else self._hosts_for(layout)
            # Dropping an event would wait for its copy.
            _ = [
                self._cl.enqueue_copy(
                    self._queue, host, buffer.handle, src_offset=first * host.itemsize, is_blocking=host is hosts[-1]
                )
                for host, (buffer, first, _) in zip(hosts, parts, strict=True)
            ]
        self._queued_seconds = 0.0
        return [host.copy() for host in hosts] if hosts is self._staging[1] else hosts

    def _hosts_for(self, layout: list[tuple[np.dtype[Any], int]]) -> list[NDArray[Any]]:
        """Into plain memory, a GPU's driver takes longer over a copy that does not block than over one that does."""
        ends = [*accumulate((round_up(dtype.itemsize * count, _SPARE_BYTES) for dtype, count in layout), initial=0)]
        if ends[-1] > _MOST_PINNED_BYTES:
            return [np.empty(count, dtype) for dtype, count in layout]
        if len(self._pinned) < ends[-1]:
            self._pinned = self.pinned(max(2 * ends[-1], _LEAST_PINNED_BYTES))
        hosts = [np.frombuffer(self._pinned, *part, start) for part, start in zip(layout, ends, strict=False)]
        self._staging = layout, hosts
        return hosts

    def pinned(self, size: int) -> NDArray[np.uint8]:
        """Bytes of the host that a GPU can copy to and from by itself."""
        cl = self._cl
        with translated(f"allocating {_size_text(size)} on the host"):
            buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, size)
            access = cl.map_flags.READ | cl.map_flags.WRITE
            host: NDArray[np.uint8] = cl.enqueue_map_buffer(self._queue, buffer, access, 0, (size,), np.uint8)[0]
        return host

    def copy(self, target: Buffer, source: Buffer) -> None:
        """Queue a copy of one buffer into another."""
        with translated(f"copying on {self.device}"):
            self._cl.enqueue_copy(self._queue, target.handle, source.handle)

    def _enqueue(self, launch: Launch) -> Any:
        launch.kernel.bind(launch.arguments)
        event = self._cl.enqueue_nd_range_kernel(
            self._queue, launch.kernel.handle, launch.global_size, launch.local_size
        )
        self._queued_seconds += launch.seconds
        if self._queued_seconds > _QUEUED_SECONDS:
            self.wait()
        return event

    def run(self, launches: Iterable[Launch]) -> None:
        """Queue launches. They may still be running when this returns."""
        with translated(self._running):
            for launch in launches:
                self._enqueue(launch)

    def wait(self) -> None:
        """Wait for all that is queued."""
        with translated(self._running):
            self._queue.finish()
        self._queued_seconds = 0.0

    def run_and_wait(self, launch: Launch) -> None:
        """It waits after Ctrl-C too, because what is lent must outlast the kernel."""
        try:
            self.run([launch])
        finally:
            self.wait()
