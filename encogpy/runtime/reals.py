"""The host's side of cl/common/real.cl: a kernel's number type, and how many fill a vector."""

from typing import Any

import numpy as np

from encogpy.support.rounding import power_of_two_within


def real_type(precision: str) -> np.dtype[Any]:
    """Return the type of a precision's sums and weights, which in half precision is float32."""
    return np.dtype(np.float64 if precision == "float64" else np.float32)


def vector_width(native_width: int, real: np.dtype[Any]) -> int:
    """The reals in one of a CPU's vector registers, taken to hold 16 bytes at least."""
    return power_of_two_within(min(max(native_width, 4), 16)) * 4 // real.itemsize
