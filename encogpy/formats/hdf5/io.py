"""HDF5 as far as it is safe: written so that damage shows, and read without trusting the file."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from encogpy.errors import EncogError
from encogpy.formats.atomic import replacing
from encogpy.formats.hdf5 import checksums
from encogpy.formats.hdf5.migrate import wiped_chunks
from encogpy.support.arrays import row_blocks
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.support.text import escaped

SUFFIXES = (".h5", ".hdf5", ".hdf")
# Deflate, the usual filter, packs at most about a thousand bytes into one.
_MOST_COMPRESSION = 1100
# Weights hardly compress, so a model's large arrays must be mostly there.
_MOST_MODEL_COMPRESSION, _SMALL_ARRAY = 20, 1 << 24
_BUILT_IN_FILTERS = {getattr(h5py.h5z, f"FILTER_{name}") for name in ("DEFLATE", "SHUFFLE", "FLETCHER32", "LZF")}
# The feature of a file in which a list of texts lies end to end.
PACKED_TEXTS = "packed_texts"
# They lie so if padding would waste more than this many bytes.
_MOST_PADDING = 1 << 16
# Python's strings may hold halves of surrogate pairs.
_SURROGATES = "surrogatepass"


def new_file(image: io.BytesIO) -> Any:
    """Return an empty file in the 1.10 format, which has checksums on all its structure."""
    return h5py.File(image, "w", libver=("v110", "v110"))


@contextmanager
def writing(path: PathLike, error_type: type[EncogError]) -> Iterator[Any]:
    """Yield a new file, which replaces `path` once it is whole."""
    # Built in memory, because HDF5 does not recover well from a write that fails.
    image = io.BytesIO()
    with new_file(image) as file:
        yield file
    with replacing(path, error_type) as target:
        target.write(image.getbuffer())


def put_array(group: Any, name: str, values: NDArray[Any]) -> None:
    array = group.create_dataset(name, data=values, fletcher32=True, track_times=False)
    array.attrs[checksums.ATTRIBUTE] = np.array(checksums.of_blocks(array, values), np.uint32)


def put_rows(group: Any, name: str, values: NDArray[Any]) -> None:
    """Chunks hold whole rows, so that a range of them is quick to read."""
    rows, sums = checksums.rows_per_block(values), []
    chunks = (rows, *values.shape[1:]) if values.size else True
    array = group.create_dataset(name, values.shape, values.dtype, chunks=chunks, fletcher32=True, track_times=False)
    for block in row_blocks(0, len(values), values[:1].size, multiple=rows):
        array[block] = piece = values[block]
        sums += checksums.of_blocks(array, piece)
    array.attrs[checksums.ATTRIBUTE] = np.array(sums, np.uint32)


def put_texts(group: Any, name: str, texts: Sequence[str]) -> list[str]:
    """Write users' texts, which may differ greatly in length. Return the features that a reader needs."""
    encoded = [item.encode(errors=_SURROGATES) for item in texts]
    lengths = [len(item) for item in encoded]
    padding = len(lengths) * max(lengths, default=0) - sum(lengths)
    # A NUL at the end of a text would be taken for padding.
    if padding <= _MOST_PADDING and not any(item.endswith(b"\0") for item in encoded):
        put_array(group, name, np.array(encoded, np.bytes_))
        return []
    packed = group.create_group(name)
    put_array(packed, "bytes", np.frombuffer(b"".join(encoded), np.uint8))
    put_array(packed, "lengths", np.array(lengths, np.uint64))
    return [PACKED_TEXTS]


def text(value: str | list[str]) -> NDArray[np.bytes_]:
    """Strings of fixed length. Those of variable length have no checksum, and damage to one can hang HDF5."""
    encoded = value.encode() if isinstance(value, str) else [item.encode() for item in value]
    return np.array(encoded, dtype=np.bytes_)


@contextmanager
def explained(path: PathLike, error_type: type[EncogError]) -> Iterator[None]:
    """Report whatever goes wrong in reading an HDF5 file as `error_type`."""
    try:
        yield
    except (Unreadable, EncogError) as error:
        # The names of a file's arrays and attributes come from whoever made it.
        raise error_type(f"Cannot read {path}: {escaped(str(error)).rstrip('.')}.") from error
    except MemoryError as error:
        raise error_type(f"Cannot read {path}: its arrays are larger than this machine's memory.") from error
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError, SystemError) as error:
        if isinstance(error, OSError) and error.filename:
            raise error_type(f"Cannot read {path}: {error.strerror}.") from error
        fault = "is not an HDF5 file" if "signature not found" in str(error) else f"is cut short or damaged ({error})"
        raise error_type(f"Cannot read {path}: it {escaped(fault)}. Check the name, or fetch another copy.") from error


@contextmanager
def reading(path: PathLike, error_type: type[EncogError]) -> Iterator[Any]:
    """Yield an open file that refers to no other."""
    # A file object takes no lock, so a file that another process holds open can still be read.
    with explained(path, error_type), Path(path).open("rb") as stream, h5py.File(stream, "r") as file:
        require_self_contained(file)
        yield file


def require_self_contained(file: Any) -> None:
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    for name, link in links.items():
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)):
            raise Unreadable(f"{name!r} is a link to data elsewhere, and links are not followed")


def get_group(parent: Any, name: str) -> Any:
    if name not in parent or not isinstance(group := parent[name], h5py.Group):
        raise Unreadable(f"it has no group {name!r}")
    return group


def get_array(group: Any, name: str, kinds: str, shape: tuple[int | None, ...] | None = None) -> NDArray[Any]:
    """Read an array of a model, which may come from a stranger."""
    array = _model_array(group, name, kinds, shape)
    if checksums.ATTRIBUTE in array.attrs:
        return row_reader(array)(slice(0, len(array)))
    values = np.asarray(array[()])
    wiped_chunks.require_unwiped(array, values, lambda path: _model_array(group.file, path, "biufS", None)[()])
    return values


def row_reader(array: Any) -> Callable[[slice], NDArray[Any]]:
    """Return a function that reads a range of rows, and refuses them if they are damaged."""
    if checksums.ATTRIBUTE in array.attrs:
        return checksums.VerifiedRows(array, get_attribute(array, checksums.ATTRIBUTE, "u", listed=True))
    has_fletcher32 = array.fletcher32

    def read(rows: slice) -> NDArray[Any]:
        values: NDArray[Any] = array[rows]
        if has_fletcher32:
            wiped_chunks.require_no_filled_floats(array, values)
        return values

    return read


def _model_array(group: Any, name: str, kinds: str, shape: tuple[int | None, ...] | None) -> Any:
    array = checked_array(group, name, kinds, shape)
    plan = array.id.get_create_plist()
    stored = array.id.get_storage_size()
    if foreign := {plan.get_filter(index)[0] for index in range(plan.get_nfilters())} - _BUILT_IN_FILTERS:
        raise Unreadable(
            f"{array.name} needs the plug-in of HDF5 filter {min(foreign)}, and none is loaded for a model"
        )
    if array.nbytes > max(_SMALL_ARRAY, _MOST_MODEL_COMPRESSION * stored):
        raise Unreadable(f"{array.name} declares {array.nbytes:,} bytes but holds only {stored:,}")
    _require_all_chunks(array)
    return array


def checked_array(group: Any, name: str, kinds: str, shape: tuple[int | None, ...] | None = None) -> Any:
    """Return an unread array, after checking its type, its shape (None is any length) and that its bytes are there."""
    if name not in group or not isinstance(array := group[name], h5py.Dataset) or array.shape is None:
        raise Unreadable(f"it has no array {name!r} in {group.name}, only: {', '.join(group) or 'nothing'}")
    # An empty list has no type of its own, and NumPy makes it one of floats.
    if array.dtype.kind not in kinds and (array.size or array.dtype.kind != "f"):
        raise Unreadable(f"{array.name} has the wrong type, {array.dtype}")
    if shape is not None and (
        len(shape) != array.ndim or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True))
    ):
        raise Unreadable(f"{array.name} has shape {array.shape}, where {shape} was expected")
    declared = math.prod(array.shape) * array.dtype.itemsize
    stored = array.id.get_storage_size()
    filters = array.id.get_create_plist().get_nfilters() - array.fletcher32
    # HDF5 makes room for a whole chunk, even one that reaches far past the array.
    if declared:
        declared = max(declared, math.prod(array.chunks or [0]) * array.dtype.itemsize)
    if declared > stored * (_MOST_COMPRESSION if filters else 1) or stored > group.file.id.get_filesize():
        raise Unreadable(f"{array.name} declares {declared:,} bytes but holds only {stored:,}")
    if not filters:  # Others' compressed data sets may leave out the chunks that hold only their fill value.
        _require_all_chunks(array)
    return array


def _require_all_chunks(array: Any) -> None:
    """HDF5 reads a missing chunk as zeros."""
    if array.chunks:
        expected = math.prod(math.ceil(length / step) for length, step in zip(array.shape, array.chunks, strict=True))
        if (found := array.id.get_num_chunks()) < expected:
            raise Unreadable(f"{array.name} has only {found:,} of its {expected:,} chunks")


def get_finite(group: Any, name: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
    values = get_array(group, name, "fi", shape).astype(np.float64)
    if not np.isfinite(values).all():
        raise Unreadable(f"{group.name}/{name} holds numbers that are not finite")
    return values


def get_with_missing(group: Any, name: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
    values = get_array(group, name, "f", shape).astype(np.float64)
    if np.isinf(values).any() or not len(values):
        raise Unreadable(f"{group.name}/{name} is empty, or holds numbers that are not finite")
    return values


def get_texts(group: Any, name: str, count: int | None) -> list[str]:
    if name not in group or not isinstance(packed := group[name], h5py.Group):
        return [item.decode(errors=_SURROGATES) for item in get_array(group, name, "S", (count,)).tolist()]
    lengths = get_array(packed, "lengths", "u", (count,)).tolist()
    stream = io.BytesIO(get_array(packed, "bytes", "u", (sum(lengths),)).tobytes())
    return [stream.read(length).decode(errors=_SURROGATES) for length in lengths]


def get_attribute(item: Any, name: str, kinds: str, *, listed: bool = False) -> Any:
    """Read a number or a fixed-length string, or with `listed` a list of them, as plain Python."""
    if name not in item.attrs:
        raise Unreadable(f"{item.name} has no attribute {name!r}")
    attribute = item.attrs.get_id(name)
    if attribute.dtype.kind not in kinds or attribute.shape is None or len(attribute.shape) != listed:
        raise Unreadable(f"the attribute {name!r} of {item.name} has the wrong type or shape")
    value = np.asarray(item.attrs[name])
    return (np.char.decode(value, "utf-8") if value.dtype.kind == "S" else value).tolist()
