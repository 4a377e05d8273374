"""`add`: the host's side of cl/linalg/add.cl."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError
from encogpy.linalg.operands import (
    Array,
    as_array,
    broadcast,
    buffer_values,
    common_type,
    item_kernel,
    run,
    word_defines,
    word_of,
)
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import Profile
from encogpy.runtime.queue import Queue
from encogpy.support.arrays import slices
from encogpy.support.rounding import ceil_div


def add(a: ArrayLike, b: ArrayLike, device: str | Device = "auto", *, profile: Profile | None = None) -> Array:
    """Add two arrays as NumPy does: broadcast, wrapping for integers, and by "or" for booleans.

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
        The sum, in the type and shape that NumPy would give it.

    Raises
    ------
    DataError
        If the shapes cannot be broadcast, or a type is not one of those above.
    OptionError
        If `device` or `profile` is not valid, or a named device lacks float64 where that is needed.
    OpenCLError
        If a named device is missing or fails.

    Examples
    --------
    >>> add([1, 2], [[10], [20]], device="numpy").tolist()
    [[11, 12], [21, 22]]
    """
    left, right = as_array(a, "a"), as_array(b, "b")
    left, right = _promote_scalar(a, left, b, right), _promote_scalar(b, right, a, left)
    shape = broadcast(left.shape, right.shape, "shapes")
    dtype = common_type(left, right)
    left, right = (np.broadcast_to(side.astype(dtype, copy=False), shape).ravel() for side in (left, right))
    total = run(device, dtype, profile, lambda: left + right, lambda queue: _add_on_queue(queue, left, right, dtype))
    return total.reshape(shape)


def _promote_scalar(given: Any, array: Array, other_given: Any, other: Array) -> Array:
    """Python's own numbers take the type of the array beside them."""
    if type(given) not in (int, float) or type(other_given) in (int, float):
        return array
    try:
        return np.array(given, np.result_type(other, given))
    except OverflowError:
        raise DataError(f"{given} does not fit in {other.dtype}, the type of the array that it is added to.") from None


def _add_on_queue(queue: Queue, left: Array, right: Array, dtype: np.dtype[Any]) -> Array:
    word, total = word_of(dtype), np.empty_like(left)
    defines = {**word_defines(word), "OPERATOR": "|" if dtype.kind == "b" else "+"}
    kernel = item_kernel(queue, "linalg/add.cl", "add", defines)
    step = max(1, min(len(total), buffer_values(queue)))
    per_group = 1 << 16 if kernel.group_size == 1 else 1024
    buffers = queue.allocate(step, word), queue.allocate(step, word)
    for block in slices(0, len(total), step):
        part = total[block].view(word)
        for buffer, values in zip(buffers, (left, right), strict=True):
            queue.write(buffer, values[block].view(word))
        queue.run([kernel.launch(ceil_div(len(part), per_group), 1, len(part), per_group, *buffers)])
        queue.read_into(part, buffers[0])
    return total
