"""Data sets in files. HDF5 and .npz hold arrays named x, y and, optionally, sample_weight and dy_dx."""

import tokenize
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError, OptionError
from encogpy.formats.atomic import replacing, require_writable
from encogpy.formats.contents import FANN_DATA_SUFFIXES, Content
from encogpy.formats.csv_writer import csv_blocks
from encogpy.formats.encog_fann import legacy_data
from encogpy.formats.hdf5 import io as hdf5
from encogpy.formats.hdf5.stored_array import OpenFile
from encogpy.nn.dataset import Dataset, lacks_targets, mark_of, marked
from encogpy.support.faults import Unreadable, Unwritable, while_reading, while_writing
from encogpy.support.paths import PathLike
from encogpy.support.piecewise import Piecewise, rows_of
from encogpy.support.ranks import ALONE, Ranks
from encogpy.tables.table import Table, plain_names

_READERS = {
    ".egb": legacy_data.read_egb,
    ".dt": legacy_data.read_proben,
    **dict.fromkeys(FANN_DATA_SUFFIXES, legacy_data.read_fann_data),
}
_WRITERS = {".egb": legacy_data.egb_blocks, **dict.fromkeys(FANN_DATA_SUFFIXES, legacy_data.fann_data_blocks)}
DATA_SUFFIXES = (*hdf5.SUFFIXES, ".npz", *_READERS)
# An array of more bytes than this stays in its file.
LARGE_ARRAY = 1 << 28
WEIGHT_COLUMN = "sample_weight"
# The array that marks a data set as encoded, and says for which model.
_MARK = "encoded_for"
# The array whose presence lets x and y hold missing values.
_ALLOWS_MISSING = "allow_gaps"
_NPZ_FAULTS = (
    ValueError,
    EOFError,
    RuntimeError,
    SyntaxError,
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
)


def is_data_file(path: PathLike, has_table_options: bool = False) -> bool:
    """Whether a file holds arrays rather than a table. The suffixes of FANN's are common for both."""
    suffix = Path(path).suffix.lower()
    if suffix in FANN_DATA_SUFFIXES:
        return not has_table_options and legacy_data.starts_as_fann_data(path)
    return suffix in DATA_SUFFIXES


def holds_a_data_set(path: PathLike) -> bool:
    """Whether an HDF5 file holds a data set, rather than a model."""
    with hdf5.reading(path, DataError) as file:
        return "x" in file and "network" not in file


def _require_suffix(path: PathLike, known: Sequence[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in known:
        raise DataError(f"{path} is not named as a data file. Its suffix must be one of: {', '.join(known)}.")
    return suffix


def load_data(path: PathLike) -> Dataset:
    """Read a data set from a file of arrays.

    Parameters
    ----------
    path : str or path
        HDF5, .npz, Encog's .egb, FANN's .data or Proben1's .dt.

    Returns
    -------
    Dataset
        Large arrays of HDF5 and .egb stay in the file, and are read piece by piece.

    Raises
    ------
    DataError
        If the file cannot be read, or holds no data set.
    """
    return load_share(path, ALONE)


def load_share(path: PathLike, ranks: Ranks) -> Dataset:
    """Read this rank's rows of a data set."""
    arrays, first_row = _read_arrays(path, ("x", "y"), ("sample_weight", "dy_dx", _MARK, _ALLOWS_MISSING), ranks)
    mark = arrays.pop(_MARK).tobytes() if _MARK in arrays else None
    try:
        optional = {name: arrays.get(name) for name in ("sample_weight", "dy_dx")}
        data = Dataset(arrays["x"], arrays["y"], **optional, allow_gaps=_ALLOWS_MISSING in arrays)
        return marked(data, mark)
    except DataError as error:
        raise DataError(f"In {path}{f' from row {first_row:,} on' if first_row else ''}, {error}") from error


def load_inputs(path: PathLike) -> tuple[NDArray[Any], bytes | None]:
    """Read only x, which is all that prediction needs, and the mark of its encoding."""
    arrays = _read_arrays(path, ("x",), (_MARK,), ALONE)[0]
    return arrays["x"], arrays[_MARK].tobytes() if _MARK in arrays else None


def require_data_destination(path: PathLike) -> None:
    """Refuse a path that cannot take a data set, before the work is done."""
    suffix = _require_suffix(path, (*hdf5.SUFFIXES, ".npz", *_WRITERS, ".csv"))
    require_writable(path, DataError, Content.OTHER if suffix == ".csv" else Content.DATA_SET)


def save_data(data: Dataset, path: PathLike) -> None:
    """Write a data set to a file.

    It replaces only a data set, or as .csv a table, and nothing that is write-protected. If writing fails, an earlier
    file is left as it was.

    Parameters
    ----------
    data : Dataset
        The rows.
    path : str or path
        Its suffix chooses the format: .h5, .npz, .egb, .data or .csv.

    Raises
    ------
    DataError
        If the file cannot be written, or its format cannot hold the data.
    """
    if not isinstance(data, Dataset):
        raise OptionError(f"Expected a Dataset, not a {type(data).__name__}. Use Dataset(x, y).")
    require_data_destination(path)
    suffix = Path(path).suffix.lower()
    arrays: dict[str, Any] = {"x": data.x, "y": data.y}
    if data.sample_weight is not None:
        arrays["sample_weight"] = data.sample_weight
    if data.dy_dx is not None:
        arrays["dy_dx"] = data.dy_dx
    if mark := mark_of(data):
        arrays[_MARK] = np.frombuffer(mark, np.uint8)
    if data.allows_gaps:
        arrays[_ALLOWS_MISSING] = np.ones(1, np.uint8)
    if suffix in hdf5.SUFFIXES:
        with hdf5.writing(path, DataError) as file:
            for name, values in arrays.items():
                hdf5.put_rows(file, name, values)
        return
    with while_writing(path, DataError), replacing(path, DataError) as stream:
        if suffix == ".npz":
            np.savez(stream, **arrays)
        elif data.dy_dx is not None:
            raise Unwritable(f"these rows have dy_dx, which only HDF5 and .npz keep, not {suffix}")
        elif mark_of(data):
            raise Unwritable(f"{suffix} cannot mark these rows as encoded, and the model would encode them again")
        elif lacks_targets(data) or (data.allows_gaps and np.isnan(data.x).any()):
            raise Unwritable(f"these rows have missing values, which only HDF5 and .npz keep, not {suffix}")
        elif suffix == ".csv":
            table = table_of(data, path)
            stream.writelines(csv_blocks(table.names, table.columns))
        else:
            stream.writelines(_WRITERS[suffix](data))


def table_of(data: Dataset, source: PathLike) -> Table:
    """A data set as a table, whose columns are x0, x1 and so on, then y0 and so on, then any row weights."""
    if data.dy_dx is not None:
        raise DataError(f"{source} has dy_dx, for which a table has no place. Train on it with a Trainer, or `train`.")
    y = data.y.reshape(len(data), -1)
    weights = [] if data.sample_weight is None else [data.sample_weight]
    names = [*plain_names("x", data.x.shape[1]), *plain_names("y", y.shape[1]), *[WEIGHT_COLUMN] * len(weights)]
    return Table(names, [*data.x.T, *y.T, *weights], str(source))


def _read_arrays(
    path: PathLike, required: Sequence[str], optional: Sequence[str], ranks: Ranks
) -> tuple[dict[str, NDArray[Any]], int]:
    """Return this rank's share of the arrays, and the row that it starts at."""
    share = slice(0)
    suffix = _require_suffix(path, DATA_SUFFIXES)
    arrays: dict[str, Any]
    if suffix in hdf5.SUFFIXES:
        opened = OpenFile(path)
        arrays = {name: opened.array(name) for name in (*required, *filter(opened.file.__contains__, optional))}
    else:
        with while_reading(path, DataError):
            arrays = _read_npz(path, required, optional) if suffix == ".npz" else _READERS[suffix](path)

    rows = {len(values) for name, values in arrays.items() if name not in (_MARK, _ALLOWS_MISSING) and values.ndim}
    if ranks.size > 1 and len(rows) == 1:  # Arrays that differ in length are refused whole.
        share = ranks.share_of(*rows)
        arrays |= {
            name: rows_of(values, share)
            for name, values in arrays.items()
            if name not in (_MARK, _ALLOWS_MISSING) and values.ndim
        }
    for name, values in arrays.items():
        if isinstance(values, Piecewise | np.memmap) and (name not in ("x", "y") or values.nbytes <= LARGE_ARRAY):
            arrays[name] = np.array(values[:])
    if suffix == ".egb" and np.all(arrays["sample_weight"] == 1):
        del arrays["sample_weight"]
    return arrays, share.start or 0


def _read_npz(path: PathLike, required: Sequence[str], optional: Sequence[str]) -> dict[str, NDArray[Any]]:
    try:
        with Path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            present = archive.files
            arrays = {name: archive[name] for name in (*required, *optional) if name in present}
    except _NPZ_FAULTS as error:
        raise Unreadable(f"it is damaged, or not an .npz file of numbers ({error})") from error
    if missing := [name for name in required if name not in arrays]:
        raise Unreadable(
            f"it has no array {missing[0]!r}, only: {', '.join(present) or 'nothing'}. "
            "Write it as numpy.savez(path, x=x, y=y)"
        )
    return arrays
