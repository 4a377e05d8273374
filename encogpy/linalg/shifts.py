"""`solve_shifts`: the host's side of cl/linalg/shifts.cl, and its reference in NumPy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError
from encogpy.linalg.operands import Array, Stack, as_array, run, solving_type
from encogpy.linalg.pairings import MAX_FRAMES
from encogpy.linalg.systems import SystemKernel, solve_all
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.devices import Device
from encogpy.runtime.profile import Profile
from encogpy.runtime.queue import Queue
from encogpy.support.arrays import Flags, Floats, Integers, row_blocks
from encogpy.support.checks import real_number, whole_number

MAX_PAIRS = MAX_FRAMES**2


class Shifts(NamedTuple):
    """What `solve_shifts` returns, for each tile.

    Attributes
    ----------
    shifts : ndarray
        Each frame's shift from the reference, as (..., frames, axes). NaN for a tile that is not `ok`.
    rejected : ndarray of bool
        The pairs that were left out, as (..., pairs).
    ok : ndarray of bool
        Whether the pairs that remain agree, and connect all frames.
    """

    shifts: Floats
    rejected: Flags
    ok: Flags


@dataclass(frozen=True)
class _Problem:
    pairs: Integers
    frames: int
    reference: int
    threshold: float
    max_rejections: int


def _as_pairs(values: ArrayLike) -> Integers:
    pairs = as_array(values, "pairs")
    if pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,) or not 0 < len(pairs) <= MAX_PAIRS:
        raise DataError(
            f"pairs must be 1 to {MAX_PAIRS:,} rows of two frame numbers, as from shift_pairs, "
            f"not {pairs.dtype} of shape {pairs.shape}."
        )
    if (wrong := ((pairs < 0) | (pairs >= MAX_FRAMES)).any(axis=1) | (pairs[:, 0] == pairs[:, 1])).any():
        raise DataError(f"A pair is two different frames from 0 to {MAX_FRAMES - 1}, not {pairs[wrong][0].tolist()}.")
    return pairs.astype(np.int32)


def solve_shifts(
    pairs: ArrayLike,
    measured: ArrayLike,
    device: str | Device = "auto",
    *,
    reference: int = 0,
    threshold: float = 1.0,
    max_rejections: int = 10,
    profile: Profile | None = None,
) -> Shifts:
    """Find the shifts of a burst's frames by least squares, for each tile on its own.

    A pair that is not finite is rejected. Then, while a residual is longer than `threshold`, the pair with the longest
    is. A tile is not ok if that takes more than `max_rejections`, if the fault could as well lie in another pair, or
    if a frame is cut off. The work is in float32 if `measured` is, and else in float64.

    Parameters
    ----------
    pairs : array_like of int
        Rows (p, q) of frame numbers below 256, as from `shift_pairs`.
    measured : array_like
        For the pair (p, q), the shift of frame q less that of frame p, as (..., pairs, axes).
    device : str or Device
        "auto", "gpu", "cpu", "numpy", or one of `encogpy.devices()`.
    reference : int
        The frame whose shift is 0.
    threshold : float
        The longest residual that a pair may keep, in the units of `measured`.
    max_rejections : int
        The most pairs that a tile may lose for their residuals.
    profile : Profile, optional
        Receives the kernels' times.

    Returns
    -------
    Shifts
        The triple `shifts, rejected, ok`.

    Raises
    ------
    DataError
        If `pairs` are not two different frames each, or `measured` does not match them.
    OptionError
        If an option is not valid, or a named device lacks float64 or cannot take this many frames.
    OpenCLError
        If a named device is missing or fails.

    Examples
    --------
    >>> found = solve_shifts([[0, 1], [0, 2], [1, 2]], [[1.0], [3.0], [2.0]], device="numpy")
    >>> found.shifts.round(6).ravel().tolist()
    [0.0, 1.0, 3.0]
    """
    ends = _as_pairs(pairs)
    given = as_array(measured, "measured")
    if given.shape[-2:-1] != (len(ends),) or not given.shape[-1]:
        raise DataError(f"measured needs the shape (tiles, {len(ends)} pairs, axes), not {given.shape}.")
    frames = int(ends.max()) + 1
    real = solving_type(given)
    batch, axes = given.shape[:-2], given.shape[-1]
    problem = _Problem(
        pairs=ends,
        frames=frames,
        reference=whole_number("reference", reference, at_least=0, at_most=frames - 1),
        threshold=real_number("threshold", threshold, above=0),
        max_rejections=min(whole_number("max_rejections", max_rejections, at_least=0), len(ends)),
    )
    tiles = Stack(given, batch)
    shifts, ok = np.empty((len(tiles), frames, axes), real), np.empty(len(tiles), bool)
    rejected = np.empty((len(tiles), len(ends)), bool)

    def on_host() -> None:
        for block in row_blocks(0, len(tiles), frames**2 + len(ends) * axes):
            shifts[block], rejected[block], ok[block] = _solve_on_host(problem, tiles[block].astype(float))

    def on_queue(queue: Queue) -> None:
        scratch = (len(ends) + frames) * (axes + 1) + frames * (frames + 1) // 2
        solver = SystemKernel(
            file="linalg/shifts.cl",
            name="solve_shifts",
            real=real,
            scratch=scratch,
            multiplications=(problem.max_rejections + 1) * (frames**3 // 6 + 4 * scratch),
        )
        fields = {"pairs": len(ends), "frames": frames, "axes": axes, "reference": problem.reference}
        shape = queue.upload(pack_structs(declared_struct(solver.file, "Shape"), [fields]))
        limits = problem.max_rejections, queue.upload(np.array([problem.threshold], real))
        solve_all(queue, solver, [tiles], [ok, shifts, rejected], shape, queue.upload(ends), *limits)

    run(device, real, profile, on_host, on_queue)
    return Shifts(shifts.reshape(*batch, frames, axes), rejected.reshape(*batch, len(ends)), ok.reshape(batch))


def _solve_on_host(problem: _Problem, measured: Array) -> Shifts:
    """Solve tiles in NumPy. The pairs are taken as a circuit of resistors, which cl/linalg/shifts.cl explains."""
    p, q = problem.pairs.T
    frames = problem.frames
    identity = np.eye(problem.frames)
    design = np.where(np.arange(frames) == problem.reference, 0, identity[q] - identity[p])
    kept = np.asarray(np.isfinite(measured).all(axis=2))
    measured = np.where(kept[..., None], measured, 0)
    shifts = np.full((len(kept), frames, measured.shape[2]), np.nan)
    active = np.arange(len(kept))
    for rejections in range(problem.max_rejections + 1):
        weighted = design.T * kept[active, None]
        matrices = weighted @ design + np.diag(identity[problem.reference])
        connected = np.linalg.eigvalsh(matrices)[:, 0] > 0.5 / frames**2
        active = active[connected]
        weighted = weighted[connected]
        inverses = np.linalg.inv(matrices[connected])
        positions = inverses @ (weighted @ measured[active])
        squares = np.square(kept[active, :, None] * (design @ positions - measured[active])).sum(axis=2)
        worst = squares.argmax(axis=1)
        largest = squares.max(axis=1)
        agreed = np.sqrt(largest) <= problem.threshold
        shifts[active[agreed]] = positions[agreed]

        currents = kept[active] * np.abs(np.einsum("tij,tj->ti", inverses, design[worst]) @ design.T)
        around = 1 - currents[np.arange(len(active)), worst]
        currents[np.arange(len(active)), worst] = 0
        locatable = currents.max(axis=1) < (1 - 0.5 / frames) * around
        going_on = ~agreed & np.isfinite(largest) & locatable & (rejections < problem.max_rejections)
        active = active[going_on]
        kept[active, worst[going_on]] = False
        if not len(active):
            break
    return Shifts(shifts, ~kept, np.isfinite(shifts).all(axis=(1, 2)))
