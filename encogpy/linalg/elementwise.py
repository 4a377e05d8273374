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
    """Return what NumPy does for the sum of two arrays: broadcast, wrapping for integers, and "or" for booleans."""
    left, right = as_array(a, "a"), as_array(b, "b")
    left, right = _beside(a, left, b, right), _beside(b, right, a, left)
    shape, dtype = broadcast(left.shape, right.shape, "shapes"), common_type(left, right)
    left, right = (np.broadcast_to(own.astype(dtype, copy=False), shape).ravel() for own in (left, right))
    total = run(device, dtype, profile, lambda: left + right, lambda queue: _on_queue(queue, left, right, dtype))
    return total.reshape(shape)


def _beside(given: Any, array: Array, other_given: Any, other: Array) -> Array:
    """Python's own numbers take the type of the array beside them."""
    if type(given) not in (int, float) or type(other_given) in (int, float):
        return array
    try:
        return np.array(given, np.result_type(other, given))
    except OverflowError:
        raise DataError(f"{given} does not fit in {other.dtype}, the type of the array that it is added to.") from None


def _on_queue(queue: Queue, left: Array, right: Array, dtype: np.dtype[Any]) -> Array:
    word, total = word_of(dtype), np.empty_like(left)
    kernel = item_kernel(
        queue, "linalg/add.cl", "add", {**word_defines(word), "OPERATOR": "|" if dtype.kind == "b" else "+"}
    )
    step, share = max(1, min(len(total), buffer_values(queue))), 1 << 16 if kernel.group_size == 1 else 1024
    buffers = queue.allocate(step, word), queue.allocate(step, word)
    for own in slices(0, len(total), step):
        part = total[own].view(word)
        for buffer, values in zip(buffers, (left, right), strict=True):
            queue.write(buffer, values[own].view(word))
        queue.run([kernel.launch(ceil_div(len(part), share), 1, len(part), share, *buffers)])
        queue.read_into(part, buffers[0])
    return total
