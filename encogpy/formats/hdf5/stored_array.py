"""Large arrays of an HDF5 file, left there and read piece by piece."""

import io
import os
import weakref
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.formats.hdf5 import io as hdf5
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.support.piecewise import Piecewise


class _OwnPosition(io.FileIO):
    """A file whose position a forked process does not share."""

    _position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, os.fstat(self.fileno()).st_size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        view, done = memoryview(buffer).cast("B"), 0
        while done < len(view) and (count := os.preadv(self.fileno(), [view[done:]], self._position + done)):
            done += count
        self._position += done
        return done


class OpenFile:
    """It stays open while any of its arrays is in use, so renaming, replacing or deleting it does no harm."""

    def __init__(self, path: PathLike) -> None:
        self._path = path
        with hdf5.explained(path, DataError):
            self._stream = _OwnPosition(path) if hasattr(os, "preadv") else Path(path).open("rb")  # noqa: SIM115
            weakref.finalize(self, self._stream.close)
            self._version, self.file = self._current_version(), h5py.File(self._stream, "r")
            weakref.finalize(self, self.file.close)
            hdf5.require_self_contained(self.file)

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._stream.fileno())
        return status.st_size, status.st_mtime_ns

    def array(self, name: str) -> Piecewise:
        with hdf5.explained(self._path, DataError):
            stored = hdf5.checked_array(self.file, name, "biuf")
            if not stored.ndim:
                raise Unreadable(f"{name} is one number, where rows were expected")
            read_rows = hdf5.row_reader(stored)

        def read(rows: slice) -> NDArray[Any]:
            with hdf5.explained(self._path, DataError):
                if self._current_version() != self._version:
                    raise Unreadable("it was changed while in use")
                return read_rows(rows)

        return Piecewise(stored.shape, stored.dtype, read)
