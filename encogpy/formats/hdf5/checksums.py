"""A CRC-32 for each block of an array's rows, kept in the array's header.

HDF5's own Fletcher-32 lies at the end of the chunk that it covers. It passes a chunk that was filled with 0x00 or 0xFF,
checksum and all, and one that has changed places with another.
"""

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.faults import Unreadable

ATTRIBUTE = "encogpy_crc32"
_BLOCK_BYTES = 1 << 18


def rows_per_block(array: Any) -> int:
    row_bytes: int = math.prod(array.shape[1:]) * array.dtype.itemsize
    return max(1, min(len(array), _BLOCK_BYTES // max(1, row_bytes)))


def of_blocks(array: Any, rows: NDArray[Any]) -> list[int]:
    """`rows` are those of the stored array, from the start of a block on."""
    stored = np.ascontiguousarray(rows, array.dtype)
    step = rows_per_block(array)
    return [
        zlib.crc32(stored[start : start + step].ravel().view(np.uint8).data) for start in range(0, len(stored), step)
    ]


class VerifiedRows:
    """Reads ranges of an array's rows, and checks each block the first time that it is read."""

    def __init__(self, array: Any, checksums: list[int]) -> None:
        self._array = array
        self._checksums = checksums
        self._step = rows_per_block(array)
        self._is_verified = np.zeros(len(checksums), np.bool_)
        if len(checksums) != math.ceil(len(array) / self._step):
            raise self._mismatch()

    def __call__(self, rows: slice) -> NDArray[Any]:
        blocks = slice(rows.start // self._step, math.ceil(rows.stop / self._step))
        if self._is_verified[blocks].all():
            return np.asarray(self._array[rows])
        first = blocks.start * self._step
        values: NDArray[Any] = self._array[first : blocks.stop * self._step]
        if of_blocks(self._array, values) != self._checksums[blocks]:
            raise self._mismatch()
        self._is_verified[blocks] = True
        return values[rows.start - first : rows.stop - first]

    def _mismatch(self) -> Unreadable:
        return Unreadable(
            f"{self._array.name} does not match its checksum, so it is damaged. Fetch another copy. "
            f"If you changed the array on purpose, delete its attribute {ATTRIBUTE!r}"
        )
