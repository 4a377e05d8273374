"""`lstsq`: the host's side of cl/linalg/least_squares.cl, and its reference in NumPy."""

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
    """What `lstsq` returns.

    Attributes
    ----------
    x : ndarray
        The solutions, as (..., unknowns) or (..., unknowns, sides). NaN for a system that is not `ok`.
    ok : ndarray of bool
        For each system, whether it has one solution.
    """

    x: Floats
    ok: Flags


def lstsq(a: ArrayLike, b: ArrayLike, device: str | Device = "auto", *, profile: Profile | None = None) -> Solutions:
    """Minimise ‖a·x - b‖ for each of a batch of small systems.

    The work is in float32 if both operands are, and else in float64. A system is not ok if it has a value that is not
    finite, fewer rows than unknowns, or columns that are dependent as far as the precision can tell.

    Parameters
    ----------
    a : array_like
        The matrices, as (..., rows, unknowns).
    b : array_like
        The right sides: (..., rows) if it has fewer axes than `a`, and else (..., rows, sides). The batches of `a`
        and `b` are broadcast.
    device : str or Device
        "auto", "gpu", "cpu", "numpy", or one of `encogpy.devices()`.
    profile : Profile, optional
        Receives the kernels' times.

    Returns
    -------
    Solutions
        The pair `x, ok`.

    Raises
    ------
    DataError
        If the shapes do not match.
    OptionError
        If an option is not valid, or a named device lacks float64 or cannot take systems this large.
    OpenCLError
        If a named device is missing or fails.

    Examples
    --------
    >>> x, ok = lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5], device="numpy")
    >>> x.round(6).tolist(), bool(ok)
    ([1.0, 2.0], True)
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
    batch = broadcast(matrices.shape[:-2], right.shape[:-2], "batches")
    real = solving_type(matrices, right)
    rows, unknowns = matrices.shape[-2:]
    sides = right.shape[-1]
    stacks = [Stack(matrices, batch), Stack(right, batch)]
    x = np.full((len(stacks[0]), unknowns, sides), np.nan, real)
    ok = np.zeros(len(stacks[0]), bool)
    # On the inverse's squares, once columns have length 1. Rounding alone keeps a singular system's below 1 / eps².
    limit = 1 / (256 * rows * float(np.finfo(real).eps) ** 2)

    def on_host() -> None:
        for systems in row_blocks(0, len(ok), rows * (unknowns + sides)):
            x[systems] = _solve_by_singular_values(stacks[0][systems], stacks[1][systems], limit)
        ok[:] = np.isfinite(x).all(axis=(1, 2))
        x[~ok] = np.nan

    def on_queue(queue: Queue) -> None:
        columns = unknowns + sides
        solver = SystemKernel(
            file="linalg/least_squares.cl",
            name="least_squares",
            real=real,
            scratch=(rows + 2) * columns,
            multiplications=rows * columns * (unknowns + 4),
        )
        solve_all(queue, solver, stacks, [ok, x], rows, unknowns, sides, queue.upload(np.array([limit], real)))

    if rows >= unknowns:
        run(device, real, profile, on_host, on_queue)
    else:  # No system is ok, but the options are still checked.
        run(device, real, profile, lambda: None, lambda queue: None)
    shape = (unknowns,) if is_vector else (unknowns, sides)
    return Solutions(x.reshape(*batch, *shape), ok.reshape(batch))


def _solve_by_singular_values(a: Array, b: Array, limit: float) -> Array:
    """Solve with columns scaled to length 1. A system whose inverse's squares sum past `limit` gets NaN."""
    a = a.astype(float)
    largest = np.abs(a).max(axis=1, keepdims=True)
    scales = largest * np.linalg.norm(a / largest, axis=1, keepdims=True)
    left, values, right = np.linalg.svd(
        np.where(np.isfinite(scales) & (scales > 0), a / scales, 0), full_matrices=False
    )
    x = right.swapaxes(1, 2) @ (left.swapaxes(1, 2) @ b / values[..., None]) / scales.swapaxes(1, 2)
    return np.where((values**-2).sum(axis=1)[:, None, None] < limit, x, np.nan)
