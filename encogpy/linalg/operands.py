"""What the functions of linalg share: their operands' types and batches, and where they run."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.errors import DataError
from encogpy.runtime.devices import Device
from encogpy.runtime.placing import first_working, run_anywhere
from encogpy.runtime.profile import Profile, recorder_of
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Kernel, Queue
from encogpy.support.arrays import as_numbers

Array: TypeAlias = NDArray[Any]
Result = TypeVar("Result")

_WORDS = {"u1": "uchar", "u2": "ushort", "u4": "uint", "u8": "ulong", "f4": "float", "f8": "double"}


def as_array(values: ArrayLike, name: str) -> Array:
    """Return an operand as a plain array of numbers, or raise DataError with its name."""
    return np.asarray(as_numbers(values, name))


def common_type(*arrays: Array) -> np.dtype[Any]:
    """Return the type to which NumPy promotes these, or raise DataError if no kernel has it."""
    dtype = np.result_type(*arrays).newbyteorder("=")
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        raise DataError(f"Floats must be float32 or float64, not {dtype}. Convert them first.")
    return dtype


def solving_type(*arrays: Array) -> np.dtype[Any]:
    """Return the type in which to solve systems: float32 only where nothing finer was given."""
    is_coarse = all(array.dtype.kind == "f" and array.itemsize <= 4 for array in arrays)
    return np.dtype(np.float32 if is_coarse else np.float64)


def word_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Unsigned integers wrap to the same bits as signed ones, whose overflow OpenCL leaves undefined."""
    return dtype if dtype.kind == "f" else np.dtype(f"u{dtype.itemsize}")


def word_defines(word: np.dtype[Any]) -> Defines:
    """Return the defines of a kernel that computes in this type."""
    return {"WORD": _WORDS[word.str[1:]], "DOUBLE": word == np.float64, "VECTOR": 1}


def broadcast(a: tuple[int, ...], b: tuple[int, ...], what: str) -> tuple[int, ...]:
    """Return the shape to which these broadcast, or raise DataError."""
    try:
        return np.broadcast_shapes(a, b)
    except ValueError:
        raise DataError(f"The {what} of a and b, {a} and {b}, cannot be broadcast together.") from None


class Stack:
    """The matrices of a broadcast batch in one row, with no copy of those that repeat."""

    def __init__(self, values: Array, batch: tuple[int, ...]) -> None:
        self.shape = (math.prod(batch), *values.shape[-2:])
        count = math.prod(values.shape[:-2])
        self._values = values.reshape(count, *values.shape[-2:])
        repeats = count != self.shape[0]
        self._order = np.broadcast_to(np.arange(count).reshape(values.shape[:-2]), batch).ravel() if repeats else None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, block: slice | tuple[slice, ...]) -> Array:
        matrices, *inside = block if isinstance(block, tuple) else (block,)
        return self._values[(matrices if self._order is None else self._order[matrices], *inside)]


def buffer_values(queue: Queue) -> int:
    """The most elements that one buffer gets. Kernels can then count them in 32 bits."""
    return min(1 << 25, queue.limits.largest_buffer // 32)


def item_kernel(queue: Queue, file: str, name: str, defines: Defines, largest_group: int = 256) -> Kernel:
    """Build a kernel whose items do not work together."""
    sizes = [1] if queue.device.kind == "cpu" else [min(size, largest_group) for _, size in queue.limits.attempts()]
    return first_working(sizes, lambda size: queue.kernel(file, name, {**defines, "GROUP_SIZE": size}, size))


def run(
    device: str | Device,
    dtype: np.dtype[Any],
    profile: Profile | None,
    on_host: Callable[[], Result],
    on_queue: Callable[[Queue], Result],
) -> Result:
    """Return the result of `on_queue` on an OpenCL device, or that of `on_host` on NumPy. Overflow gives no warning."""
    with np.errstate(all="ignore"):
        return run_anywhere(device, dtype.name, recorder_of(profile), on_host, on_queue)
