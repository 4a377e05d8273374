"""The two ways in which a stream's rows reach a device."""

import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.rows import UPLOAD_ROWS, DeviceRows, RowForm, Side
from encogpy.errors import OpenCLError
from encogpy.runtime.queue import Buffer, Kernel, Marker, Queue
from encogpy.runtime.transfer import Piece, Transfer
from encogpy.support.arrays import Integers, slices
from encogpy.support.rounding import ceil_div

# What one thread converts and copies at a time.
_PIECE_BYTES = 1 << 22


class Feeder(ABC):
    """Fills slots on a device, each of `capacity` rows, from the host's arrays."""

    slot_count: ClassVar[int]

    def __init__(self, form: RowForm, examples: Examples, capacity: int) -> None:
        self._form, self._queue, self._examples = form, form.queue, examples
        self.slots = [form.allocate(capacity, examples.weight_sets) for _ in range(self.slot_count)]

    @staticmethod
    @abstractmethod
    def best_rows(queue: Queue, row_bytes: int) -> int:
        """The rows of a slot, if memory is no object."""

    @abstractmethod
    def feed(self, start: int, stop: int, order: Integers | None) -> DeviceRows:
        """Return a slot that has these positions' rows for the launches to come. The last one's are all queued."""


class CpuFeeder(Feeder):
    """A kernel copies from the host's own arrays. A thread of ours would only compete with the driver's."""

    slot_count = 1

    @staticmethod
    def best_rows(queue: Queue, row_bytes: int) -> int:
        """They are read back from the cache, but each core needs enough to outweigh its copy of the gradient."""
        return queue.limits.compute_units * max((1 << 21) // row_bytes, 512)

    def __init__(self, form: RowForm, examples: Examples, capacity: int) -> None:
        super().__init__(form, examples, capacity)
        self._kernels: dict[np.dtype[Any], Kernel] = {}
        self._lent: deque[tuple[Marker, list[Buffer]]] = deque()
        weakref.finalize(self, _outlast, self._queue, self._lent)

    def feed(self, start: int, stop: int, order: Integers | None) -> DeviceRows:
        examples, form = self._examples, self._form
        (slot,) = self.slots
        rows = slice(start, stop) if order is None else order[start:stop]
        tables = [(examples.x(rows), slot.x, form.x.width), (examples.y(rows), slot.y, form.y.width)]
        if slot.row_weights:
            weights = np.array([examples.row_weights(rows, member) for member in range(examples.weight_sets)])
            tables.append((weights.reshape(-1, 1), slot.row_weights, 1))
        self._lent.append((self._queue.marker(), lent := []))
        if len(self._lent) > 2:
            self._lent[1][0].wait()  # The oldest were read before that marker.
            self._lent.popleft()
        for values, buffer, width in tables:
            flat, stride = self._readable(values)
            lent.append(self._queue.lend(flat))
            arguments = (len(values), values.shape[1], stride, width, lent[-1], buffer)
            groups = min(4 * self._queue.limits.compute_units, ceil_div(values.size, 1 << 14))
            self._queue.run([self._kernel(flat.dtype).launch(groups, 1, *arguments)])
        return slot

    def _readable(self, values: NDArray[Any]) -> tuple[NDArray[Any], int]:
        """The values as one stretch of memory, and the distance between their rows."""
        real = self._form.y.dtype
        stride = values.strides[0] // values.itemsize
        is_known = values.dtype == np.float32 or (values.dtype == np.float64 and self._queue.device.has_float64)
        lies_in_rows = values.strides[1] == values.itemsize and values.shape[1] <= stride <= 4 * values.shape[1]
        fits = values.nbytes <= self._queue.limits.largest_buffer // 4
        if not (is_known and lies_in_rows and values.flags.aligned and fits):
            return np.ascontiguousarray(values, real).ravel(), values.shape[1]
        return as_strided(values, [(len(values) - 1) * stride + values.shape[1]], [values.itemsize]), stride

    def _kernel(self, source: np.dtype[Any]) -> Kernel:
        """The kernel that converts and pads rows of this type."""
        if source not in self._kernels:
            types = {
                "DOUBLE": self._form.y.dtype == np.float64,
                "SOURCE": "float" if source == np.float32 else "double",
            }
            self._kernels[source] = self._queue.kernel("update/stage.cl", "stage", {"VECTOR": 1, **types}, 1)
        return self._kernels[source]


def _outlast(queue: Queue, lent: object) -> None:
    """Lent arrays must not be freed while a kernel reads them."""
    with suppress(OpenCLError):
        queue.wait()


class GpuFeeder(Feeder):
    """The host fills one slot while the kernels read the other."""

    slot_count = 2

    @staticmethod
    def best_rows(queue: Queue, row_bytes: int) -> int:
        """More would gain little, and the first slot of a burst is copied with nothing to overlap."""
        return (1 << 28) // row_bytes

    def __init__(self, form: RowForm, examples: Examples, capacity: int) -> None:
        super().__init__(form, examples, capacity)
        widest = max(form.row_bytes(0))
        self._piece_bytes = max(min(_PIECE_BYTES, capacity * widest), UPLOAD_ROWS * widest)
        self._transfer = Transfer(self._queue, self._piece_bytes)
        self._last_use = self._queue.marker()

    def feed(self, start: int, stop: int, order: Integers | None) -> DeviceRows:
        used, free = self.slots
        last_use = self._queue.marker()
        self._last_use.wait()
        self._transfer.copy(self._pieces(free, start, stop, order))
        self.slots, self._last_use = [free, used], last_use
        return free

    def _pieces(self, slot: DeviceRows, start: int, stop: int, order: Integers | None) -> Iterator[Piece]:
        """Cut the filling of a slot into pieces, which threads write at once."""
        examples, count = self._examples, stop - start

        def pieces(side: Side, buffer: Buffer, offset: int, source: Callable[[Any], Any]) -> Iterator[Piece]:
            row_bytes = side.width * side.dtype.itemsize
            shared = max(ceil_div(count, self._transfer.threads), _PIECE_BYTES // 16 // row_bytes) + UPLOAD_ROWS
            step = min(self._piece_bytes // row_bytes, shared) // UPLOAD_ROWS * UPLOAD_ROWS
            for block in slices(start, stop, step):
                write = partial(_write, side, source, block if order is None else order[block])
                first = offset + (block.start - start) * side.width
                yield Piece(buffer, first, side.size_of(block.stop - block.start), write)

        yield from pieces(self._form.x, slot.x, 0, examples.x)
        yield from pieces(self._form.y, slot.y, 0, examples.y)
        for member in range(examples.weight_sets):
            assert slot.row_weights
            side = Side("sample_weight", 1, slot.row_weights.dtype)
            source = partial(examples.row_weights, member=member)
            yield from pieces(side, slot.row_weights, member * count, source)


def _write(side: Side, source: Callable[[Any], Any], rows: slice | Integers, flat: NDArray[Any]) -> None:
    side.write(source(rows), 0, flat)
