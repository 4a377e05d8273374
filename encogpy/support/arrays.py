"""Array types, and the checks that turn users' array-likes into them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.errors import CellTypeError, DataError
from encogpy.support.frames import as_pandas
from encogpy.support.host import usable_cores
from encogpy.support.piecewise import Piecewise, fits_in_memory

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]

# Whatever walks over all rows does so in blocks of this many values, so its memory stays flat.
BLOCK_VALUES = 1 << 19
# Kernels count rows in 32-bit integers, which leave a margin for a batch past the end.
MAX_ROWS = 1 << 30
# More threads than this only wait for memory.
_MOST_THREADS = 8
# Up to this many values are checked without threads.
_FEW_VALUES = 1 << 16


def slices(start: int, stop: int, step: int) -> Iterator[slice]:
    """Cut a range into slices of `step`, of which the last may be shorter."""
    return (slice(first, min(first + step, stop)) for first in range(start, stop, step))


def row_blocks(start: int, stop: int, values_per_row: int, multiple: int = 1) -> Iterator[slice]:
    """Cut a range of rows into slices of about BLOCK_VALUES values, and a whole `multiple` of rows."""
    return slices(start, stop, max(1, BLOCK_VALUES // max(1, values_per_row) // multiple) * multiple)


def in_threads(work: Callable[[slice], object], blocks: Iterable[slice], in_order: bool = False) -> None:
    """Do NumPy work on each block, on several cores if there are many. The first block's error is raised."""
    listed = list(blocks)
    threads = min(_MOST_THREADS, usable_cores(), len(listed) // 4) if len(listed) > 1 else 1
    if threads < 2 or in_order:
        for block in listed:
            work(block)
        return
    with ThreadPoolExecutor(threads) as pool:
        # The caller's context says how messages spell an option.
        context = copy_context()
        list(pool.map(lambda block: context.copy().run(work, block), listed))


def copy_in_threads(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy an array on several cores, which also share the slow first write to new memory."""
    in_threads(lambda rows: np.copyto(target[rows], source[rows]), row_blocks(0, len(source), 4 * source[:1].size))


def _is_large_and_stored(values: Any) -> bool:
    """Whether an array is better left in its file. Those of h5py and Zarr are known by their chunks."""
    is_stored = hasattr(type(values), "chunks") and hasattr(values, "nbytes")
    return isinstance(values, Piecewise) or (is_stored and not fits_in_memory(values.nbytes))


def _as_piecewise(values: Any) -> Any:
    if isinstance(values, Piecewise):
        return values
    return Piecewise(values.shape, values.dtype, lambda rows: np.asarray(values[rows]))


def is_list_of_text(values: Any) -> bool:
    """Whether a list, or a list of rows, holds text. NumPy would give every cell the width of the longest."""
    if not isinstance(values, list | tuple):
        return False
    kinds = set(map(type, values))
    return str in kinds or (kinds <= {list, tuple} and str in map(type, chain.from_iterable(values)))


def without_autograd(values: Any) -> Any:
    """A PyTorch tensor as one that NumPy can read, which has no gradient and no bfloat16. Anything else as it is."""
    if not hasattr(values, "requires_grad"):
        return values
    return values.detach().float() if "bfloat16" in str(values.dtype) else values.detach()


def as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """Return an array of real numbers, without a copy if `values` already is one."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    values = as_pandas(without_autograd(values))
    if np.ma.is_masked(values):
        raise DataError(f"{name} has masked values. Fill them in or drop their rows.")
    if hasattr(values, "toarray"):
        raise DataError(f"{name} is a sparse matrix. Make it dense with toarray().")
    if is_list_of_text(values):
        raise DataError(f"{name} must hold real numbers, but it has text. Convert it first.")
    try:
        array: NDArray[Any] = _as_piecewise(values) if _is_large_and_stored(values) else np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        kind = CellTypeError if isinstance(error, TypeError) else DataError
        raise kind(f"{name} must be numbers, in rows of equal length: {error}") from error
    if array.dtype.kind not in "biuf":
        advice = "Complex data not supported." if array.dtype.kind == "c" else "Convert it first."
        raise DataError(f"{name} must hold real numbers, but its type is {array.dtype}. {advice}")
    return array


def describe_first(values: NDArray[Any], wrong: NDArray[np.bool_], first_row: int = 0) -> str:
    """Say which value is the first wrong one, and where it stands."""
    place = np.unravel_index(np.argmax(wrong), wrong.shape)
    column = place[1] if len(place) > 1 else 0
    return f"{values[place]} at row {first_row + place[0]}, column {column} (counting from 0)"


def all_finite(values: NDArray[Any]) -> bool:
    """Whether no value is NaN or infinite. On a few values, this takes a third of the time of `.all()`."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)


@np.errstate(all="ignore")
def as_narrow_as_exact(values: Floats) -> Floats:
    """The values in float32 if that holds every one exactly, as after training on most devices."""
    narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values


def require_finite(
    values: NDArray[Any],
    name: str,
    advice: str = "Fill in or drop the values that are not finite",
    allow_gaps: bool = False,
) -> None:
    """Raise a `DataError` that names the first value that is not finite. With `allow_gaps`, NaN may stay."""

    def check(rows: slice) -> None:
        finite = ~np.isinf(values[rows]) if allow_gaps else np.isfinite(values[rows])
        if not finite.all():
            raise DataError(f"{name} has {describe_first(values[rows], ~finite, rows.start)}. {advice}.")

    if values.dtype.kind == "f" and not (values.size <= _FEW_VALUES and all_finite(values[:])):
        in_threads(check, row_blocks(0, len(values), values[:1].size))


def as_inputs(x: ArrayLike, inputs: int) -> NDArray[Any]:
    """Shape rows to predict from. A vector is one row, or one column if the network has one input."""
    array = as_numbers(x, "x")
    if array.ndim == 1 and inputs in (1, len(array)):
        array = array.reshape(-1, inputs)
    if array.ndim != 2 or array.shape[1] != inputs:
        raise DataError(f"The network has {inputs} inputs, so x needs shape (rows, {inputs}), not {array.shape}.")
    return array
