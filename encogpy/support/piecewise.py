"""An array that stays in its file, and is read a range of rows at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from encogpy.support.host import host_memory

# Scattered rows are picked out of pieces of this many bytes.
_PIECE_BYTES = 1 << 20


def fits_in_memory(size: int) -> bool:
    """Whether so many bytes take at most a quarter of the host's memory."""
    return size <= host_memory() // 4


class Piecewise(NDArrayOperatorsMixin):
    """Indexing reads only the rows that it needs. For anything else that an ndarray does, it is read whole."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike, read: Callable[[slice], NDArray[Any]]) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._read = read
        self.ndim = len(shape)
        self.size = math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize
        self._whole: NDArray[Any] | None = None

    def __repr__(self) -> str:
        return f"<array of shape {self.shape} and type {self.dtype}, read piece by piece>"

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def in_memory(self) -> NDArray[Any] | None:
        """The whole array, if something has needed it whole."""
        return self._whole

    def __getitem__(self, key: Any) -> Any:
        rows, *rest = key if isinstance(key, tuple) and key else (key,)
        if self._whole is None and isinstance(rows, slice) and rows.step in (None, 1):
            start, stop, _ = rows.indices(len(self))
            piece = self._read(slice(start, max(start, stop)))
            piece.flags.writeable = False  # A change would not reach the file.
            return piece[:, *rest]
        is_list = np.ndim(rows) == 1 and all(isinstance(part, slice | int) for part in rest)
        if self._whole is None and is_list and not fits_in_memory(self.nbytes):
            return self._read_scattered(np.asarray(rows))[:, *rest]
        return self._read_whole()[key]

    def _read_scattered(self, rows: NDArray[Any]) -> NDArray[Any]:
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else np.where(rows < 0, rows + len(self), rows)
        order = np.argsort(rows)
        result = np.empty((len(rows), *self.shape[1:]), self.dtype)
        pieces = rows[order] // max(1, _PIECE_BYTES * len(self) // self.nbytes)
        for picked in filter(len, np.split(order, np.flatnonzero(np.diff(pieces)) + 1)):
            first, last = rows[picked[0]], rows[picked[-1]]
            result[picked] = self[first : last + 1][rows[picked] - first]
        return result

    def part(self, rows: slice) -> "Piecewise":
        """A range of the rows, still unread."""
        start, stop, _ = rows.indices(len(self))
        shape = (max(0, stop - start), *self.shape[1:])
        return Piecewise(shape, self.dtype, lambda piece: self[start + piece.start : start + piece.stop])

    def mapped(self, function: Callable[[NDArray[Any]], NDArray[Any]]) -> "Piecewise":
        """Apply a function of rows as they are read."""
        sample = function(self[:1])
        return Piecewise((len(self), *sample.shape[1:]), sample.dtype, lambda rows: function(self[rows]))

    def reshape(self, *shape: Any) -> Any:
        if shape != (len(self), -1):
            return self._read_whole().reshape(*shape)
        return self if self.ndim == 2 else self.mapped(lambda rows: rows.reshape(len(rows), self.size // len(self)))

    def _read_whole(self) -> NDArray[Any]:
        if self._whole is None:
            self._whole = np.require(self._read(slice(0, len(self))), requirements="W")
        return self._whole

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._read_whole(), dtype) if copy else np.asarray(self._read_whole(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *operands: Any, **options: Any) -> Any:
        def loaded(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(value._read_whole() if isinstance(value, Piecewise) else value for value in values)

        if "out" in options:
            options["out"] = loaded(options["out"])
        return getattr(ufunc, method)(*loaded(operands), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self._read_whole(), name)

    def __setitem__(self, key: Any, values: Any) -> None:
        self._read_whole()[key] = values

    def __reduce__(self) -> Any:
        return np.array, (self._read_whole(),)


def rows_of(values: Any, rows: Any) -> Any:
    """Index an array by rows, without reading a range of them from its file."""
    is_range = isinstance(values, Piecewise) and isinstance(rows, slice) and rows.step in (None, 1)
    return values.part(rows) if is_range else values[rows]


def mapped(values: Any, function: Callable[[NDArray[Any]], NDArray[Any]]) -> Any:
    """Apply a function of rows at once, or as they are read if the result might not fit in memory."""
    if fits_in_memory(8 * values.size):
        return function(np.asarray(values))
    return Piecewise(values.shape, values.dtype, values.__getitem__).mapped(function)
