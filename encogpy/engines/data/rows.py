"""Rows on a device, in the form that an engine's kernels read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.data.examples import Examples
from encogpy.errors import DataError
from encogpy.runtime.queue import FEW_VALUES, Buffer, Queue
from encogpy.support.arrays import describe_first, row_blocks
from encogpy.support.rounding import round_up

# Blocks of an upload start on multiples of this many rows.
UPLOAD_ROWS = 16


@dataclass(frozen=True)
class DeviceRows:
    """`count` rows on a device. There are `weight_sets` of row weights: none, one, or one for each member."""

    count: int
    x: Buffer
    y: Buffer
    row_weights: Buffer | None = None
    weight_sets: int = 0

    @property
    def buffers(self) -> list[Buffer]:
        """All the buffers that hold them."""
        return [self.x, self.y, *([self.row_weights] if self.row_weights else [])]


@dataclass(frozen=True)
class Segment:
    """`count` positions from `first`, which `order` may map to rows. `is_start` marks the data's first row."""

    rows: DeviceRows
    first: int
    count: int
    is_start: bool
    order: Buffer | None = None


@dataclass(frozen=True)
class Side:
    """x or y, with rows padded by zeros to `width`. `arrange` may reorder blocks of UPLOAD_ROWS rows."""

    name: str
    width: int
    dtype: np.dtype[Any]
    arrange: Callable[[NDArray[Any]], NDArray[Any]] | None = None

    def size_of(self, rows: int) -> int:
        """Return the elements that this many rows take."""
        return (round_up(rows, UPLOAD_ROWS) if self.arrange else rows) * self.width

    def prepared(self, values: NDArray[Any], first_row: int) -> NDArray[Any]:
        """Return rows in the device's form, with no copy if they have it. `first_row` is for messages."""
        if values.dtype == self.dtype and values.size == len(values) * self.width and not self.arrange:
            return values
        self.write(values, first_row, flat := np.empty(self.size_of(len(values)), self.dtype))
        return flat

    def write(self, values: NDArray[Any], first_row: int, flat: NDArray[Any]) -> None:
        """Write rows into `flat` in the device's form, or raise DataError if a value is too large for it."""
        values = values.reshape(len(values), -1)
        table = (np.zeros_like(flat) if self.arrange else flat).reshape(-1, self.width)
        table[:, values.shape[1] :] = 0
        try:
            with np.errstate(over="raise"):
                table[: len(values), : values.shape[1]] = values
        except FloatingPointError:
            found = describe_first(values, np.abs(values) > np.finfo(self.dtype).max, first_row)
            raise DataError(
                f"{self.name} has {found}, which is too large for {self.dtype}. Scale it, or raise the precision."
            ) from None
        if self.arrange:
            arranged = self.arrange(table)
            flat.reshape(arranged.shape)[:] = arranged


@dataclass(frozen=True)
class RowForm:
    """How an engine wants its rows. Row weights have the type of y."""

    queue: Queue
    x: Side
    y: Side

    def row_bytes(self, weight_sets: int) -> list[int]:
        """What a row takes in each of the buffers."""
        return [side.width * side.dtype.itemsize for side in (self.x, self.y)] + [weight_sets * self.y.dtype.itemsize]

    def allocate(self, count: int, weight_sets: int = 0, same_data: DeviceRows | None = None) -> DeviceRows:
        """Make room for rows. With `same_data`, only their weights need any."""
        allocate = self.queue.allocate
        x = same_data.x if same_data else allocate(round_up(count, UPLOAD_ROWS) * self.x.width, self.x.dtype)
        y = same_data.y if same_data else allocate(count * self.y.width, self.y.dtype)
        return DeviceRows(
            count, x, y, allocate(weight_sets * count, self.y.dtype) if weight_sets else None, weight_sets
        )

    def resized(self, rows: DeviceRows, examples: Examples) -> DeviceRows | None:
        """Rows for these examples in the buffers of others, if those have the room."""
        if examples.weight_sets != rows.weight_sets or examples.rows * self.y.width > rows.y.count:
            return None
        return rows if examples.rows == rows.count else replace(rows, count=examples.rows)

    def upload(self, examples: Examples, same_data: DeviceRows | None) -> DeviceRows:
        """Copy all rows to the device. With `same_data`, only their weights are copied."""
        rows = self.allocate(examples.rows, examples.weight_sets, same_data)
        self.write(rows, examples, only_weights=same_data is not None)
        return rows

    def write(self, rows: DeviceRows, examples: Examples, *, only_weights: bool = False) -> None:
        """Fill rows of the same number."""
        sides = () if only_weights else ((self.x, rows.x, examples.x), (self.y, rows.y, examples.y))
        for side, buffer, source in sides:
            if 0 < buffer.count <= FEW_VALUES and rows.count:
                self.queue.start_writing(buffer, side.prepared(source(slice(None)), 0))
                continue
            for block in row_blocks(0, rows.count, side.width, multiple=UPLOAD_ROWS):
                self.queue.write(buffer, side.prepared(source(block), block.start), block.start * side.width)
        if rows.row_weights:
            for member, block in product(range(examples.weight_sets), row_blocks(0, rows.count, 1)):
                values = np.asarray(examples.row_weights(block, member))
                self.queue.write(rows.row_weights, values, member * rows.count + block.start)
