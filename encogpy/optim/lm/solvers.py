"""Solving (matrix + diag(ridge))·x = b in float64, for a symmetric matrix. Where that fails, x is not finite."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from encogpy.engines.engine import Engine
from encogpy.engines.opencl import OpenCLEngine
from encogpy.errors import OpenCLError
from encogpy.runtime.reals import vector_width
from encogpy.support.arrays import Floats
from encogpy.support.ranks import Ranks
from encogpy.support.rounding import round_up

# Past this size, LAPACK on all the host's cores beats one work group.
_LARGEST_IN_A_GROUP = 1200


class Solver:
    # How many ridges it takes in the time of one.
    at_once = 1

    def solve(self, matrix: Floats, ridges: Floats, right: Floats) -> Floats:
        """Return a solution for each ridge."""
        return np.array([_by_lapack(matrix, ridge, right) for ridge in ridges])

    def inverse_diagonal(self, matrix: Floats, ridge: Floats) -> Floats:
        return _by_lapack(matrix, ridge, np.eye(len(matrix))).diagonal()


def _by_lapack(matrix: Floats, ridge: Floats, right: Floats) -> Floats:
    try:
        return np.linalg.solve(matrix + np.diag(ridge), right)
    except np.linalg.LinAlgError:
        return np.full(right.shape, math.nan)


class _DeviceSolver(Solver):
    """The host's side of cl/lm/cholesky.cl.

    On a CPU it also avoids LAPACK's threads, which spin after a call and halve the speed of the next kernels.
    """

    def __init__(self, engine: OpenCLEngine) -> None:
        self._queue, self._count = queue, count = engine.queue, engine.job.topology.weight_count
        on_cpu, group_size = engine.device.kind == "cpu", engine.reduction.group_size
        self._vector = vector_width(queue.limits.vector_width, np.dtype(np.float64)) if on_cpu else 1
        rows, self._strip = (4, 3) if on_cpu else (8, 1)
        self._size, self.at_once = round_up(count, rows), min(queue.limits.compute_units, 3)
        shape = {"VECTOR": self._vector, "GROUP_SIZE": group_size, "ROWS": rows, "STRIP": self._strip}
        self._kernel = queue.kernel("lm/cholesky.cl", "cholesky", {"DOUBLE": True, **shape}, group_size)
        self._matrix, self._right = (queue.allocate(count * count, np.float64) for _ in range(2))
        self._ridges, self._solutions = (queue.allocate(self.at_once * self._size, np.float64) for _ in range(2))
        self._systems = queue.allocate(
            max(self.at_once * self._stride(1), self._stride(count)) * self._size, np.float64
        )

    def _stride(self, width: int) -> int:
        return round_up(self._size + width, self._strip * self._vector)

    def _factor(self, matrix: Floats, ridges: Floats, right: Floats) -> None:
        for buffer, values in ((self._matrix, matrix), (self._ridges, ridges), (self._right, right)):
            self._queue.write(buffer, values)
        width = right.size // self._count
        given = (self._count, self._matrix, self._ridges, width, self._right)
        work = (self._size, self._stride(width) // self._vector, self._systems, self._solutions)
        self._queue.run([self._kernel.launch(len(ridges), 1, *given, *work)])

    def solve(self, matrix: Floats, ridges: Floats, right: Floats) -> Floats:
        self._factor(matrix, ridges, right)
        return self._queue.read(self._solutions).reshape(-1, self._size)[: len(ridges), : self._count]

    def inverse_diagonal(self, matrix: Floats, ridge: Floats) -> Floats:
        count, size = self._count, self._size
        self._factor(matrix, ridge[None], np.eye(count))
        system = self._queue.read(self._systems, 0, size * self._stride(count)).reshape(size, -1)
        diagonal: Floats = np.square(system[:, size : size + count]).sum(axis=0)
        return diagonal


class _FirstRankSolver(Solver):
    """Libraries and devices round differently, and all ranks must take the same step."""

    def __init__(self, own: Solver, ranks: Ranks) -> None:
        self._own, self._ranks = own, ranks

    def solve(self, matrix: Floats, ridges: Floats, right: Floats) -> Floats:
        return self._ranks.first(right if self._ranks.rank else self._own.solve(matrix, ridges, right))

    def inverse_diagonal(self, matrix: Floats, ridge: Floats) -> Floats:
        return self._ranks.first(ridge if self._ranks.rank else self._own.inverse_diagonal(matrix, ridge))


def solver_for(engine: Engine[Any]) -> Solver:
    ranks = engine.job.ranks
    return _own_solver(engine) if ranks.size == 1 else _FirstRankSolver(_own_solver(engine), ranks)


def _own_solver(engine: Engine[Any]) -> Solver:
    fits = engine.device.has_float64 and engine.job.topology.weight_count <= _LARGEST_IN_A_GROUP
    if fits and isinstance(engine, OpenCLEngine):
        with suppress(OpenCLError):  # The host's answer is as good.
            return _DeviceSolver(engine)
    return Solver()
