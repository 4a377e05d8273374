"""Chunks that were filled with 0x00 or 0xFF, in the files of 0.3.0 and 0.4.0, whose arrays have no CRC-32.

Such a chunk is the same, byte for byte, as one that truly holds those values. So it is refused only where those
releases could not have written it, or where another array contradicts it.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.support.faults import Unreadable

Chunk: TypeAlias = tuple[slice, ...]
# Reads another array of the same file, by its path.
Reader: TypeAlias = Callable[[str], NDArray[Any]]

# By the ends of their paths.
_NO_ZERO_CHUNK = ("/spread/weights", "/networks/weights", "/growth")
_NOT_ALL_ZERO = (
    *("/shares", "/log_means", "/ramp_means", "/spread/ends", "/smoothers"),
    *("/trainer/sample_weight", "/state/step"),
)
# An activation with 0 for one of these would ignore its input.
_SCALED_ACTIVATIONS = (b"sin", b"gaussian", b"elliott", b"fann_")
# Less than this may be rounding, and its square may round to 0.
_NEGLIGIBLE = 1e-12
_MOST_DEVIATIONS = 5


def require_no_filled_floats(array: Any, values: NDArray[Any]) -> None:
    """0xFF makes a NaN that no computation gives, and that would pass for a missing value."""
    if values.dtype.kind == "f" and values.itemsize <= 8 and (values.view(f"i{values.itemsize}") == -1).any():
        raise _damage(array, "0xFF")


def require_unwiped(array: Any, values: NDArray[Any], read: Reader) -> None:
    """Check an array of a model."""
    require_no_filled_floats(array, values)
    holds_flags = values.dtype == np.bool_ or array.name.endswith(("/sparse", "/keeps_gaps", "/has_bias"))
    if holds_flags and (values.view(np.uint8) == 0xFF).any():
        raise _damage(array, "0xFF")
    is_all_zero = values.size > 0 and _is_zero(values)
    if (is_all_zero and _cannot_be_all_zero(array, read)) or any(
        _cannot_be_zero(array, chunk, read) and not _may_be_padding(array, values, chunk, read)
        for chunk in _zero_chunks(array, values)
    ):
        raise _damage(array, "zeros")


def _damage(array: Any, filling: str) -> Unreadable:
    return Unreadable(f"{array.name} was overwritten with {filling}, so it is damaged. Fetch another copy")


def _is_zero(values: NDArray[Any]) -> bool:
    return not np.ascontiguousarray(values).view(np.uint8).any()


def _zero_chunks(array: Any, values: NDArray[Any]) -> Iterator[Chunk]:
    if array.fletcher32 and values.size:
        yield from (chunk for chunk in array.iter_chunks() if _is_zero(values[chunk]))


def _cannot_be_zero(array: Any, chunk: Chunk, read: Reader) -> bool:
    file, path = array.file, array.name
    if path in ("/network/weights", "/trainer/weights"):
        # `fit` starts from random weights, and its scores are stored only with the weights that they were measured on.
        if any(record in file for record in ("provenance/scores", "trainer/fit_settings", "trainer/origin")):
            return True
        # The best weights may be those of the start, which may have been zeros.
        if "trainer" not in file or not read("/trainer/position/best_iteration").all():
            return False
        return any(read(f"/{group}/weights")[chunk].any() for group in ("network", "trainer"))
    if path == "/trainer/state/mean_square":
        return bool(np.abs(read("/trainer/state/mean")[chunk]).max(initial=0) > _NEGLIGIBLE)
    if path in ("/calibration/residuals", "/provenance/background"):
        has_constant_inputs = "encoding/ranges" in file and not np.diff(read("/encoding/ranges")).any()
        is_whole = all(part.stop - part.start == length for part, length in zip(chunk, array.shape, strict=True))
        return "encoding" in file and not has_constant_inputs and (is_whole or path == "/calibration/residuals")
    return bool(path.endswith(_NO_ZERO_CHUNK))


def _may_be_padding(array: Any, values: NDArray[Any], chunk: Chunk, read: Reader) -> bool:
    """The effort "best" widened its smaller networks with neurons whose weights are 0.

    The weights out of a neuron come before those into it, so each such member has zeros before the chunk too.
    """
    if array.name != "/network/weights" or values.ndim != 2 or "provenance/settings" not in array.file:
        return False
    members, weights = chunk
    has_zeros_before = not values[members, : weights.start].all(axis=1).any()
    return has_zeros_before and dict(json.loads(read("/provenance/settings")[0])).get("effort") == "best"


def _cannot_be_all_zero(array: Any, read: Reader) -> bool:
    file, path = array.file, array.name
    group, _, name = path.rpartition("/")
    if array.dtype.kind == "S":  # Its width is that of the longest text.
        return bool(array.dtype.itemsize > 1 or (name == "names" and len(array) > 1))
    if path in ("/network/weights", "/trainer/weights"):
        return "encoding" in file and "calibration" in file
    if name == "parameters":
        return any(text.startswith(_SCALED_ACTIVATIONS) for text in read(f"{group}/activations").tolist())
    if name == "keeps_gaps":  # Only a target encoding is a reason to write this array with no 1 in it.
        kinds = read(f"{group}/kinds").tolist()
        return b"date" in kinds or b"means" not in kinds
    if name == "centers" and f"{group}/log_means" in file:
        # Values whose logarithms average 0 have a mean of 1 or more, whose logarithm is a few deviations at most.
        means, scales = read(f"{group}/log_means"), read(f"{group}/scales")
        logarithms = np.log(means[means > 0])
        return bool(((logarithms < -_NEGLIGIBLE) | (logarithms > _MOST_DEVIATIONS * scales[means > 0])).any())
    if path.endswith(("encoding/columns/centers", "encoding/ranges")):
        return _has_center_outside_range(file, path.partition("encoding/")[0] + "encoding", read)
    if path == "/trainer/state/mean":
        return bool(read("/trainer/state/mean_square").max(initial=0) > _NEGLIGIBLE)
    if path == "/trainer/position/iteration":  # Each update that is not of the present epoch has ended an iteration.
        return bool((read(f"{group}/steps") > read(f"{group}/batch")).any())
    if path == "/forecaster/linear":  # Zeros repeat the last value, which is exact for a series that stands still.
        return bool(json.loads(read("/forecaster/scores")[0])["last_value_rmse"] > 0)
    if path == "/forecaster/ratios":  # The least growth is that of a backtest with no errors.
        return bool(read("/forecaster/growth").max(initial=0) > 2e-12)
    return bool(path.endswith(_NOT_ALL_ZERO))


def _has_center_outside_range(file: Any, encoding: str, read: Reader) -> bool:
    if f"{encoding}/ranges" not in file or f"{encoding}/columns/log_means" in file:
        return False
    centers = read(f"{encoding}/columns/centers")[read(f"{encoding}/columns/kinds") == b"number"]
    lows, highs = read(f"{encoding}/ranges").T
    return bool(((centers < lows) | (centers > highs)).any())
