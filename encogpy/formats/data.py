"""Data sets in HDF5 and .npz files, as arrays named x, y and, optionally, sample_weight."""

import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError, OptionError
from encogpy.formats import hdf5
from encogpy.formats.atomic import PathLike, replacing
from encogpy.model.dataset import Dataset, marked

_SUFFIXES = (*hdf5.SUFFIXES, ".npz")
# The array that marks a data set as encoded, and says for which model.
_MARK = "encoded_for"
_NPZ_FAULTS = (
    ValueError,
    EOFError,
    RuntimeError,
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)


def is_data_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() in _SUFFIXES


def _is_npz(path: PathLike) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise DataError(f"{path} is not named as a data file. Its suffix must be one of: {', '.join(_SUFFIXES)}.")
    return suffix == ".npz"


def load_data(path: PathLike) -> Dataset:
    """Read a data set from an HDF5 or .npz file."""
    arrays = _read(path, ("x", "y"), ("sample_weight", _MARK))
    mark = arrays.pop(_MARK).tobytes() if _MARK in arrays else None
    try:
        return marked(Dataset(**arrays), mark)
    except DataError as error:
        raise DataError(f"In {path}, {error}") from error


def load_inputs(path: PathLike) -> tuple[NDArray[Any], bytes | None]:
    """Read only x, which is all that prediction needs, and the mark of its encoding."""
    arrays = _read(path, ("x",), (_MARK,))
    return arrays["x"], arrays[_MARK].tobytes() if _MARK in arrays else None


def save_data(data: Dataset, path: PathLike) -> None:
    """Write a data set as HDF5 or .npz. If that fails, an earlier file of the same name is left as it was."""
    if not isinstance(data, Dataset):
        raise OptionError(f"Expected a Dataset, not a {type(data).__name__}. Use Dataset(x, y).")
    arrays: dict[str, Any] = {"x": data.x, "y": data.y}
    if data.sample_weight is not None:
        arrays["sample_weight"] = data.sample_weight
    if data._mark:
        arrays[_MARK] = np.frombuffer(data._mark, np.uint8)
    if _is_npz(path):
        with replacing(path, DataError) as stream:
            np.savez(stream, **arrays)
    else:
        with hdf5.writing(path, DataError) as file:
            for name, values in arrays.items():
                hdf5.put_array(file, name, values)


def _read(path: PathLike, required: Sequence[str], optional: Sequence[str]) -> dict[str, NDArray[Any]]:
    try:
        if _is_npz(path):
            return _read_npz(path, required, optional)
        with hdf5.reading(path, DataError) as file:
            names = [*required, *(name for name in optional if name in file)]
            return {name: hdf5.get_array(file, name, "biuf") for name in names}
    except MemoryError as error:
        raise DataError(f"Cannot read {path}: its arrays are larger than this machine's memory.") from error


def _read_npz(path: PathLike, required: Sequence[str], optional: Sequence[str]) -> dict[str, NDArray[Any]]:
    try:
        with Path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            present = archive.files
            arrays = {name: archive[name] for name in (*required, *optional) if name in present}
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _NPZ_FAULTS as error:
        raise DataError(f"Cannot read {path}: it is damaged, or not an .npz file of numbers ({error}).") from error
    if missing := [name for name in required if name not in arrays]:
        raise DataError(
            f"Cannot read {path}: it has no array {missing[0]!r}, only: {', '.join(present) or 'nothing'}. "
            "Write it as numpy.savez(path, x=x, y=y)."
        )
    return arrays
