"""Notices edits of users' arrays, which are neither copied nor locked."""

import time
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import row_blocks
from encogpy.support.piecewise import Piecewise, fits_in_memory

# An array of up to this many bytes is compared with a copy.
_WHOLE_BYTES = 1 << 15
# The size of a larger one's sample.
_SAMPLE_BYTES = 1 << 12
# Checksums may read this many bytes at once, and then this many a second, which takes about 1% of the time.
_BURST_BYTES = 1 << 26
_BYTES_PER_SECOND = 1 << 24
# How much slower a file is read than memory.
_FILE_COST = 16


class Watch:
    """Every check compares a sample of the rows, which shows a refill. Checksums of all rows show any other edit.

    On large arrays those would take longer than a training step, so a quick succession of checks leaves some out.
    """

    def __init__(self, *arrays: NDArray[Any] | None, is_strict: bool = False) -> None:
        """A strict watch leaves no checksum out."""
        given = [array for array in arrays if array is not None]
        self._small = [(array, array.tobytes("A")) for array in given if _is_small(array)]
        self._large = [array for array in given if not _is_small(array)]
        # Whether the edit that was found may have been there at an earlier check.
        self.may_be_late = False
        if not self._large:
            return
        self._is_strict = is_strict
        size = sum(array.nbytes for array in self._large)
        self._is_in_memory = fits_in_memory(size) and not any(isinstance(array, Piecewise) for array in self._large)
        self._pause = size * (1 if self._is_in_memory else _FILE_COST) / _BYTES_PER_SECOND
        self._due = -np.inf
        self._samples, self._checksums = self._take_samples(), self._take_checksums()
        self._has_skipped = False

    def has_changed(self, *, thorough: bool = False) -> bool:
        """Whether any array has been edited. A thorough check reads all rows, unless they lie in a file."""
        if any(array.tobytes("A") != old for array, old in self._small):
            return True
        if not self._large:
            return False
        is_suspect = (samples := self._take_samples()) != self._samples
        if not (is_suspect or self._is_strict or (thorough and self._is_in_memory) or time.monotonic() >= self._due):
            self._has_skipped = True
            return False
        if self._take_checksums() != self._checksums:
            self.may_be_late = self._has_skipped and not is_suspect
            return True
        self._samples, self._has_skipped = samples, False
        return False

    def _take_samples(self) -> list[bytes]:
        return [_sample_of(array) for array in self._large]

    def _take_checksums(self) -> list[int]:
        now = time.monotonic()
        self._due = min(max(self._due, now - _BURST_BYTES / _BYTES_PER_SECOND), now) + self._pause
        return [_checksum_of(array) for array in self._large]


def _is_small(array: NDArray[Any]) -> bool:
    return isinstance(array, np.ndarray) and array.nbytes <= _WHOLE_BYTES


def _sample_of(array: NDArray[Any]) -> bytes:
    if isinstance(array, Piecewise):
        # A read from the file could take longer than a step. An edit through the array reads it into memory first.
        return b"" if array.in_memory is None or not array.size else _sample_of(array.in_memory)
    rows = max(2, _SAMPLE_BYTES * len(array) // array.nbytes)
    column_step = 1 + array[0].nbytes // _WHOLE_BYTES
    sample = array[:: max(1, (len(array) - 1) // (rows - 1))]
    return (sample[:, ::column_step] if column_step > 1 else sample).copy().tobytes()


def _checksum_of(array: NDArray[Any]) -> int:
    if isinstance(array, np.ndarray) and (array.flags.c_contiguous or array.flags.f_contiguous):
        array = array.ravel("K")  # A view, so nothing is copied.
    checksum = 0
    # In one thread, because more could not start where memory is short, which a trainer must survive.
    for rows in row_blocks(0, len(array), array.size // max(1, len(array))):
        checksum = zlib.crc32(np.ascontiguousarray(array[rows]).data, checksum)
    return checksum
