"""Geodesic acceleration (Transtrum and Sethna, 2012): a step follows the valley's bend, and can be longer."""

import math
from functools import partial

import numpy as np

from encogpy.engines.engine import Job
from encogpy.optim.lm.matrix import Matrix
from encogpy.optim.lm.residuals import PROBE, DeviceResiduals, HostResiduals
from encogpy.optim.lm.solvers import DeviceSolver, Solver
from encogpy.support.arrays import Floats

# A step whose correction is over this share of it fails.
_MOST_CORRECTION = 0.4


def accelerated_steps(
    job: Job,
    solver: Solver,
    system: tuple[Matrix, Floats, Floats],
    residuals: HostResiduals | DeviceResiduals,
    weights: Floats,
    member: int,
) -> Floats:
    """Return a step for each ridge of the system, which has the solver's arguments. One that fails is NaN."""
    if isinstance(solver, DeviceSolver) and isinstance(residuals, DeviceResiduals) and job.precision == "float64":
        steps, solutions = solver.solve_twice(*system, partial(residuals.start_bending, weights, member))
    else:
        steps = solver.solve(*system)
        solutions = solver.solve_again(*system[:2], residuals.bending(weights, steps, member))
    corrections = solutions / (2 * PROBE**2)
    corrections[:, job.topology.fixed] = 0
    is_trusted = np.linalg.norm(corrections, axis=1) <= _MOST_CORRECTION * np.linalg.norm(steps, axis=1)
    return np.where(is_trusted[:, None], steps + corrections, math.nan)
