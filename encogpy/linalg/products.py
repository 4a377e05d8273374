"""`matmul` and `bit_intersections`: their shapes and types, and their references in NumPy."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.errors import DataError
from encogpy.linalg.block_product import multiply
from encogpy.linalg.operands import Array, Stack, as_array, broadcast, common_type, run
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import Profile
from encogpy.runtime.queue import Queue
from encogpy.support.arrays import row_blocks
from encogpy.support.rounding import ceil_div

_BITS = np.dtype(np.uint64)
_COUNTS = np.dtype(np.int32)


def matmul(a: ArrayLike, b: ArrayLike, device: str | Device = "auto", *, profile: Profile | None = None) -> Array:
    """Multiply matrices, with NumPy's rules for types, vectors and batches.

    Integers wrap. Booleans are multiplied over GF(2): the sum is "exclusive or", where NumPy's is "or".

    Parameters
    ----------
    a, b : array_like
        Booleans, integers of 8 to 64 bits, float32 or float64.
    device : str or Device
        "auto", "gpu", "cpu", "numpy", or one of `encogpy.devices()`.
    profile : Profile, optional
        Receives the kernels' times.

    Returns
    -------
    ndarray
        The product, in the type and shape of NumPy's `a @ b`.

    Raises
    ------
    DataError
        If the shapes do not match, or a type is not one of those above.
    OptionError
        If `device` or `profile` is not valid, or a named device lacks float64 where that is needed.
    OpenCLError
        If a named device is missing or fails.

    Examples
    --------
    >>> matmul([[1, 2], [3, 4]], [1, 1], device="numpy").tolist()
    [3, 7]
    """
    left, right = as_array(a, "a"), as_array(b, "b")
    if not (left.ndim and right.ndim) or left.shape[-1] != right.shape[-min(2, right.ndim)]:
        raise DataError(f"a needs as many columns as b has rows, and their shapes are {left.shape} and {right.shape}.")
    dtype = common_type(left, right)
    batch = broadcast(left.shape[:-2], right.shape[:-2], "batches")
    shape = (*batch, *left.shape[-2:-1], *(right.shape[-1:] if right.ndim > 1 else ()))
    left = np.atleast_2d(left)
    right = right[:, None] if right.ndim == 1 else right

    def on_host() -> Array:
        if dtype.kind == "b":
            return np.asarray(left.astype(np.uint8) @ right.astype(np.uint8) & 1, dtype)
        return np.asarray(left @ right, dtype)

    def on_queue(queue: Queue) -> Array:
        rows, columns = left, right
        if dtype.kind == "b":
            rows = _pack_bits(left)
            columns = _pack_bits(right.swapaxes(-1, -2)).swapaxes(-1, -2)
        if columns.ndim == 2 < rows.ndim and rows.size:  # One tall product serves the whole batch.
            stacks = Stack(rows.reshape(-1, rows.shape[-1]), ()), Stack(columns, ())
        else:
            stacks = Stack(rows, batch), Stack(columns, batch)
        if dtype.kind == "b":
            return (multiply(queue, *stacks, _BITS, np.dtype(np.uint8), counts_bits=True) & 1).view(dtype)
        return multiply(queue, *stacks, dtype, dtype)

    return run(device, dtype, profile, on_host, on_queue).reshape(shape)


def _pack_bits(rows: Array) -> Array:
    """The bits of each row in words of 64, the last filled with zeros."""
    if rows.dtype.kind == "b":
        octets = np.packbits(rows, axis=-1)
    else:
        octets = np.ascontiguousarray(rows, rows.dtype.newbyteorder("=")).view(np.uint8)
    words = np.zeros((*octets.shape[:-1], ceil_div(octets.shape[-1], 8)), _BITS)
    words.view(np.uint8)[..., : octets.shape[-1]] = octets
    return words


def bit_intersections(
    a: ArrayLike, b: ArrayLike, device: str | Device = "auto", *, profile: Profile | None = None
) -> NDArray[np.int32]:
    """Count the bits that each row of `a` shares with each row of `b`.

    Parameters
    ----------
    a, b : array_like
        Rows of one length: booleans, or bits that are packed in integers of one width, as by `numpy.packbits`.
    device : str or Device
        "auto", "gpu", "cpu", "numpy", or one of `encogpy.devices()`.
    profile : Profile, optional
        Receives the kernels' times.

    Returns
    -------
    ndarray of int32
        The counts, as rows of `a` by rows of `b`.

    Raises
    ------
    DataError
        If the rows differ in length or type, are floats, or have 2³¹ bits or more.
    OptionError
        If `device` or `profile` is not valid.
    OpenCLError
        If a named device is missing or fails.

    Examples
    --------
    >>> bit_intersections([[0b1110]], [[0b0111], [0b0001]], device="numpy").tolist()
    [[2, 0]]
    """
    left, right = as_array(a, "a"), as_array(b, "b")
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[1]:
        raise DataError(f"a and b must be rows of one length, and their shapes are {left.shape} and {right.shape}.")
    kinds = {(side.dtype.kind.replace("i", "u"), side.itemsize) for side in (left, right)}
    if len(kinds) > 1 or left.dtype.kind == "f":
        raise DataError(f"a and b must both be booleans, or integers of one width, not {left.dtype} and {right.dtype}.")
    if left.shape[1] * (1 if left.dtype.kind == "b" else 8 * left.itemsize) >= 2**31:
        raise DataError("A row must have fewer than 2³¹ bits, because the counts are int32. Cut the rows into parts.")
    rows, columns = _pack_bits(left), _pack_bits(right)

    def on_host() -> Array:
        counts = np.zeros((len(rows), len(columns)), _COUNTS)
        for words in row_blocks(0, rows.shape[1], 8 * (len(rows) + len(columns))):
            octets = (side[:, words].copy().view(np.uint8) for side in (rows, columns))
            bits = [np.unpackbits(side, axis=1).astype(np.float32) for side in octets]
            counts += (bits[0] @ bits[1].T).astype(_COUNTS)
        return counts

    def on_queue(queue: Queue) -> Array:
        return multiply(queue, Stack(rows, ()), Stack(columns.T, ()), _BITS, _COUNTS, counts_bits=True).squeeze(0)

    return run(device, _COUNTS, profile, on_host, on_queue)
