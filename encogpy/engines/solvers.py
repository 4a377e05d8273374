"""Solving (matrix + diag(ridge))·x = b in float64, for a symmetric matrix. Where that fails, the answer is NaN."""

import math
from typing import Any

import numpy as np

from encogpy.engines.base import Engine
from encogpy.engines.opencl import OpenCLEngine
from encogpy.engines.packing import round_up
from encogpy.engines.reduction import vector_width
from encogpy.model.arrays import Floats
from encogpy.runtime.queue import Queue

# Past this size, LAPACK's threads gain more than they cost.
_LARGEST_ON_ONE_THREAD = 1200
# The twins are in cl/cholesky.cl.
_ROWS, _STRIP = 4, 3


class Solver:
    def solve(self, matrix: Floats, ridge: Floats, right: Floats) -> Floats:
        try:
            return np.linalg.solve(matrix + np.diag(ridge), right)
        except np.linalg.LinAlgError:
            return np.full(right.shape, math.nan)

    def inverse_diagonal(self, matrix: Floats, ridge: Floats) -> Floats:
        return self.solve(matrix, ridge, np.eye(len(matrix))).diagonal()


class _CpuSolver(Solver):
    """After a call of LAPACK its threads spin for a while, and take half the speed from the kernels that follow."""

    def __init__(self, queue: Queue, count: int) -> None:
        self._queue, self._count, self._size = queue, count, round_up(count, _ROWS)
        self._vector = vector_width(queue.limits.vector_width, np.dtype(np.float64))
        self._kernel = queue.kernel("cholesky.cl", "cholesky", {"DOUBLE": True, "VECTOR": self._vector}, 1)
        self._system, self._solution = queue.allocate(0, np.float64), queue.allocate(self._size, np.float64)

    def _factor(self, matrix: Floats, ridge: Floats, columns: Floats) -> tuple[int, int]:
        """Run the kernel, and return the shape of the system that it leaves."""
        count, size = self._count, self._size
        system = np.zeros((size, round_up(size + columns.shape[1], _STRIP * self._vector)))
        system[:count, :count], system[:count, size : size + columns.shape[1]] = matrix, columns
        system[range(size), range(size)] += np.append(ridge, np.ones(size - count))
        self._system = self._queue.at_least(self._system, system.size)
        self._queue.write(self._system, system)
        self._queue.run(
            [self._kernel.launch(1, 1, size, system.shape[1] // self._vector, self._system, self._solution)]
        )
        return size, system.shape[1]

    def solve(self, matrix: Floats, ridge: Floats, right: Floats) -> Floats:
        self._factor(matrix, ridge, right[:, None])
        return self._queue.read(self._solution, 0, self._count)

    def inverse_diagonal(self, matrix: Floats, ridge: Floats) -> Floats:
        shape = self._factor(matrix, ridge, np.eye(self._count))
        inverse_root = self._queue.read(self._system, 0, math.prod(shape)).reshape(shape)[:, self._size :]
        diagonal: Floats = np.square(inverse_root[:, : self._count]).sum(axis=0)
        return diagonal


def solver_for(engine: Engine[Any]) -> Solver:
    count, device = engine.job.topology.weight_count, engine.device
    suits_a_cpu = device.kind == "cpu" and device.has_float64 and count <= _LARGEST_ON_ONE_THREAD
    if suits_a_cpu and isinstance(engine, OpenCLEngine):
        return _CpuSolver(engine.queue, count)
    return Solver()
