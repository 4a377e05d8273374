"""Rows to predict from, on their way to a device. The buffers are kept for the next call."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, cycle

import numpy as np

from encogpy.engines.data.rows import UPLOAD_ROWS, DeviceRows, RowForm
from encogpy.runtime.transfer import Piece, Transfer
from encogpy.support.arrays import Floats, slices
from encogpy.support.rounding import ceil_div, power_of_two_within

# The most values in a block. A CPU's kernels should find it in the cache.
BLOCK_VALUES = {"cpu": 1 << 20, "gpu": 1 << 25}
# From this many bytes on, threads and pinned memory beat the driver's own copy.
PINNED_BYTES = {"cpu": np.inf, "gpu": 1 << 22}
_PIECE_BYTES = 1 << 22
# A kernel may read this far past its last row, so the end of an array is copied and not lent.
_OVERREACH_BYTES = 128


class PredictionRows:
    """Takes x to a device in blocks. With `reads_in_place`, a CPU's kernels may read the user's array where it lies."""

    def __init__(self, form: RowForm, most_rows: int, memory_budget: int, reads_in_place: bool) -> None:
        self._reads_in_place = reads_in_place and form.queue.device.kind == "cpu"
        self._form = form
        self._kind = "cpu" if form.queue.device.kind == "cpu" else "gpu"
        values = min(BLOCK_VALUES[self._kind], memory_budget // 32)
        self._most_rows = max(1, min(most_rows, values // (form.x.width + form.y.width)))
        self._slots: list[DeviceRows] = []

    def blocks(self, x: Floats, check: Callable[[slice], None]) -> Iterator[tuple[slice, DeviceRows]]:
        """A block stays on the device while the next is copied. `check` sees all rows, while they are in the cache."""
        size = min(self._most_rows, power_of_two_within(2 * max(1, len(x)) - 1))
        if not self._slots or self._slots[0].count < size:
            self._slots = []
        self._slots += [self._form.allocate(size) for _ in range(len(self._slots), 1 + (len(x) > size))]
        side = self._form.x
        lent = self._rows_to_lend(x) if len(x) > size else 0
        for block, slot in zip(chain(slices(0, lent, size), slices(lent, len(x), size)), cycle(self._slots)):
            if block.stop <= lent:
                check(block)
                yield block, replace(slot, x=self._form.queue.lend(x[block].reshape(-1)))
                continue
            if (block.stop - block.start) * self._row_bytes < PINNED_BYTES[self._kind]:
                check(block)
                self._form.queue.write(slot.x, side.prepared(x[block], block.start))
            else:
                self._transfer.copy(self._pieces(x, block, slot, check))
            yield block, slot

    def _rows_to_lend(self, x: Floats) -> int:
        """How many of the first rows the kernels can read with no copy."""
        is_ready = type(x) is np.ndarray and x.dtype == self._form.x.dtype and x.flags.c_contiguous and x.flags.aligned
        return max(0, len(x) - ceil_div(_OVERREACH_BYTES, self._row_bytes)) if self._reads_in_place and is_ready else 0

    @property
    def _row_bytes(self) -> int:
        return self._form.row_bytes(0)[0]

    @property
    def _piece_rows(self) -> int:
        return max(1, _PIECE_BYTES // self._row_bytes // UPLOAD_ROWS) * UPLOAD_ROWS

    @cached_property
    def _transfer(self) -> Transfer:
        return Transfer(self._form.queue, self._piece_rows * self._row_bytes)

    def _pieces(self, x: Floats, block: slice, slot: DeviceRows, check: Callable[[slice], None]) -> Iterator[Piece]:
        """Cut the upload of a block into pieces, which threads check and write at once."""
        side = self._form.x

        def write(rows: slice, flat: Floats) -> None:
            check(rows)
            side.write(x[rows], rows.start, flat)

        for rows in slices(block.start, block.stop, self._piece_rows):
            first = (rows.start - block.start) * side.width
            count = side.size_of(rows.stop - rows.start)
            yield Piece(slot.x, first, count, partial(write, rows))
