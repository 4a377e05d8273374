"""Data that does not fit on the device, and passes through it in slices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from encogpy.engines.data.examples import Examples
from encogpy.engines.data.feeders import CpuFeeder, GpuFeeder
from encogpy.engines.data.rows import UPLOAD_ROWS, DeviceRows, RowForm, Segment, Side
from encogpy.support.arrays import Integers, in_threads, row_blocks
from encogpy.support.rounding import ceil_div, round_up


@dataclass(frozen=True)
class _Window:
    """The positions from `start` on that a slot holds."""

    rows: DeviceRows
    start: int
    order: Integers | None

    def holds(self, start: int, stop: int, order: Integers | None) -> bool:
        """Whether the slot already has these positions, in this order."""
        return order is self.order and self.start <= start and stop <= self.start + self.rows.count


class Stream:
    """Rows that stay on the host, and reach the device through slots that take about `memory` bytes."""

    def __init__(self, form: RowForm, examples: Examples, memory: int) -> None:
        self.count, self.weight_sets = examples.rows, examples.weight_sets
        kind = CpuFeeder if form.queue.device.kind == "cpu" else GpuFeeder
        row_bytes = sum(form.row_bytes(self.weight_sets))
        largest = form.queue.limits.largest_buffer // 2
        fitting = min(min(memory // kind.slot_count, largest) // row_bytes, kind.best_rows(form.queue, row_bytes))
        self.capacity = min(max(1, fitting // UPLOAD_ROWS) * UPLOAD_ROWS, round_up(self.count, UPLOAD_ROWS))
        self._feeder = kind(form, examples, self.capacity)
        self.buffers = [buffer for slot in self._feeder.slots for buffer in slot.buffers]
        self._window: _Window | None = None
        _require_range(form.x, examples.data.x)
        _require_range(form.y, examples.data.y)

    def segments(self, start: int, stop: int, order: Integers | None) -> Iterator[Segment]:
        """Queue each segment's launches before taking the next. The cuts depend on nothing but start and stop."""
        size = round_up(ceil_div(stop - start, ceil_div(stop - start, self.capacity)), UPLOAD_ROWS)
        for first in range(start, stop, size):
            last = min(first + size, stop)
            window = self._window
            if window is None or not window.holds(first, last, order):
                # Short batches share a copy.
                end = min(first + self.capacity, self.count) if 2 * size <= self.capacity else last
                self._window = None
                rows = replace(self._feeder.feed(first, end, order), count=end - first)
                self._window = window = _Window(rows, first, order)
            yield Segment(window.rows, first - window.start, last - first, first == 0)


def _require_range(side: Side, values: NDArray[Any]) -> None:
    """Refuse now what would overflow in the middle of a pass."""
    if values.dtype.kind == "f" and values.dtype.itemsize > max(4, side.dtype.itemsize):
        in_threads(lambda rows: side.prepared(values[rows], rows.start), row_blocks(0, len(values), side.width))
