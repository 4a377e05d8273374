"""`lstsq`: the host's side of cl/linalg/least_squares.cl, and its NumPy twin."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError
from encogpy.linalg.operands import Array, Stack, as_array, broadcast, run, solving_type
from encogpy.linalg.systems import SystemKernel, solve_all
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import Profile
from encogpy.runtime.queue import Queue
from encogpy.support.arrays import Flags, Floats, row_blocks


class Solutions(NamedTuple):
    """`x` is NaN for a system that is not `ok`."""

    x: Floats
    ok: Flags


def lstsq(a: ArrayLike, b: ArrayLike, device: str | Device = "auto", *, profile: Profile | None = None) -> Solutions:
    """Minimise ‖a·x - b‖ for each of a batch of systems, in float32 if both are that, and else in float64.

    `a` is (..., rows, unknowns). `b` is (..., rows) if it has fewer axes than `a`, and else (..., rows, sides). Batches
    are broadcast. A system is not ok if it has a value that is not finite, or if its columns are dependent as far as
    the precision can tell.
    """
    matrices, given = as_array(a, "a"), as_array(b, "b")
    is_vector = given.ndim < matrices.ndim
    right = given[..., None] if is_vector else given
    if (
        min(matrices.ndim, right.ndim) < 2
        or matrices.shape[-2] != right.shape[-2]
        or 0 in (*matrices.shape[-2:], right.shape[-1])
    ):
        raise DataError(
            "a must be (..., rows, unknowns), and b (..., rows) or with as many axes as a (..., rows, sides). "
            f"Their shapes are {matrices.shape} and {given.shape}."
        )
    batch, real = broadcast(matrices.shape[:-2], right.shape[:-2], "batches"), solving_type(matrices, right)
    (rows, unknowns), sides, stacks = (
        matrices.shape[-2:],
        right.shape[-1],
        [Stack(matrices, batch), Stack(right, batch)],
    )
    x, ok = np.full((len(stacks[0]), unknowns, sides), np.nan, real), np.zeros(len(stacks[0]), bool)
    # On the inverse's squares, once columns have length 1. Rounding alone keeps a singular system's below 1 / eps².
    limit = 1 / (256 * rows * float(np.finfo(real).eps) ** 2)

    def on_host() -> None:
        for systems in row_blocks(0, len(ok), rows * (unknowns + sides)):
            x[systems] = _by_singular_values(stacks[0][systems], stacks[1][systems], limit)
        ok[:] = np.isfinite(x).all(axis=(1, 2))
        x[~ok] = np.nan

    def on_queue(queue: Queue) -> None:
        columns = unknowns + sides
        solver = SystemKernel(
            "linalg/least_squares.cl", "least_squares", real, (rows + 2) * columns, rows * columns * (unknowns + 4)
        )
        solve_all(queue, solver, stacks, [ok, x], rows, unknowns, sides, queue.upload(np.array([limit], real)))

    run(device, real, profile, *((on_host, on_queue) if rows >= unknowns else (lambda: None, lambda queue: None)))
    return Solutions(x.reshape(*batch, unknowns, *[sides] * (not is_vector)), ok.reshape(batch))


def _by_singular_values(a: Array, b: Array, limit: float) -> Array:
    largest = np.abs(a := a.astype(float)).max(axis=1, keepdims=True)
    scales = largest * np.linalg.norm(a / largest, axis=1, keepdims=True)
    left, values, right = np.linalg.svd(
        np.where(np.isfinite(scales) & (scales > 0), a / scales, 0), full_matrices=False
    )
    x = right.swapaxes(1, 2) @ (left.swapaxes(1, 2) @ b / values[..., None]) / scales.swapaxes(1, 2)
    return np.where((values**-2).sum(axis=1)[:, None, None] < limit, x, np.nan)
