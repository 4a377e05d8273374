"""Solving (matrix + diag(ridge))·x = b in float64, for a symmetric matrix. Where that fails, x is not finite."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from encogpy.engines.engine import Engine
from encogpy.engines.opencl import OpenCLEngine
from encogpy.errors import OpenCLError
from encogpy.optim.lm.matrix import DeviceMatrix, Matrix
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Buffer, Launch
from encogpy.runtime.reals import vector_width
from encogpy.runtime.relay import COUNTER_STRIDE, can_relay
from encogpy.support.arrays import Floats, Integers
from encogpy.support.ranks import Ranks
from encogpy.support.rounding import ceil_div, power_of_two_within, round_up

# Past this size, one system keeps a GPU busy.
_LARGEST_AT_ONCE = 2000
# Past this size, LAPACK's threads beat our one on a CPU.
_LARGEST_FOR_A_THREAD = 1200
_WARP = 32


class Solver:
    """Solves on the host, by LAPACK. The subclasses solve elsewhere."""

    # How many ridges it takes in the time of one.
    at_once = 1

    def solve(self, matrix: Matrix, ridges: Floats, right: Floats) -> Floats:
        """Return a solution for each ridge."""
        return np.array([_solve_by_lapack(matrix, ridge, right) for ridge in ridges])

    def solve_again(self, matrix: Matrix, ridges: Floats, rights: Floats) -> Floats:
        """Solve the `at_once` systems of the last `solve` again, each for a right side of its own."""
        return np.array([_solve_by_lapack(matrix, ridge, right) for ridge, right in zip(ridges, rights, strict=True)])

    def inverse_diagonal(self, matrix: Matrix, ridge: Floats) -> Floats:
        """Return the diagonal of the inverse of matrix + diag(ridge)."""
        return _solve_by_lapack(matrix, ridge, np.eye(len(ridge))).diagonal()


def _solve_by_lapack(matrix: Matrix, ridge: Floats, right: Floats) -> Floats:
    try:
        return np.linalg.solve(np.asarray(matrix) + np.diag(ridge), right)
    except np.linalg.LinAlgError:
        return np.full(right.shape, math.nan)


class DeviceSolver(Solver, ABC):
    """The host's side of cl/lm/damped_system.cl. A system's rows and columns are padded to multiples of `block`."""

    def __init__(self, engine: OpenCLEngine, file: str, shape: Defines, block: int) -> None:
        self._queue = queue = engine.queue
        self._count = count = engine.job.topology.weight_count
        self._size = round_up(count, block)
        self._block = block
        self.at_once = (
            min(queue.limits.compute_units, 3) if count <= _LARGEST_AT_ONCE or engine.device.kind == "cpu" else 1
        )
        group_size = engine.reduction.group_size
        sum_type = "double" if engine.real == np.float64 else "float"
        defines = {"DOUBLE": True, "SUM": sum_type, "GROUP_SIZE": group_size, **shape}
        self._kernel = partial(queue.kernel, file, defines=defines, group_size=group_size)
        self._gather, self._sum_squares = self._kernel("gather_matrix"), self._kernel("sum_squares")
        self._matrix = queue.allocate(count * count, np.float64)
        self._places = queue.allocate(count * count, np.int32)
        self._right = queue.allocate(self.at_once * count, np.float64)
        self._ridges, self._solutions, self._second_solutions = (
            queue.allocate(self.at_once * self._size, np.float64) for _ in range(3)
        )
        self._systems = queue.allocate(
            max(self.at_once * self._stride(1), self._stride(count)) * self._size, np.float64
        )
        # What the buffers of the same names hold.
        self._held_matrix: Matrix | None = None
        self._held_places: Integers | None = None

    @abstractmethod
    def _launches(self, systems: int, width: int) -> list[Launch]: ...

    @abstractmethod
    def _launches_again(self, rights: Buffer, solutions: Buffer) -> list[Launch]:
        """Those that solve for other right sides, with the factors that are there."""

    def _stride(self, width: int) -> int:
        return round_up(self._size + width, self._block)

    def _arguments(
        self, width: int, right: Buffer | None = None, solutions: Buffer | None = None
    ) -> tuple[Argument, ...]:
        given = (self._count, self._matrix, self._ridges, width, right or self._right)
        return *given, self._size, self._stride(width), self._systems, solutions or self._solutions

    def _upload_system(self, matrix: Matrix, ridges: Floats) -> None:
        self._queue.start_writing(self._ridges, ridges)
        if matrix is self._held_matrix:
            return
        self._held_matrix = None
        if isinstance(matrix, DeviceMatrix):
            if matrix.places is not self._held_places:
                self._queue.write(self._places, matrix.places)
                self._held_places = matrix.places
            self._queue.run([self._gather.launch(self._count, 1, self._count, self._places, matrix.sums, self._matrix)])
        else:
            self._queue.write(self._matrix, matrix)
        self._held_matrix = matrix

    def solve(self, matrix: Matrix, ridges: Floats, right: Floats) -> Floats:
        self._start(matrix, ridges, right)
        return self._unpadded(self._queue.read(self._solutions))[: len(ridges)]

    def _start(self, matrix: Matrix, ridges: Floats, right: Floats) -> None:
        self._queue.start_writing(self._right, right)
        self._upload_system(matrix, ridges)
        self._queue.run(self._launches(len(ridges), 1))

    def solve_again(self, matrix: Matrix, ridges: Floats, rights: Floats) -> Floats:
        self._queue.start_writing(self._right, rights)
        self._queue.run(self._launches_again(self._right, self._solutions))
        return self._unpadded(self._queue.read(self._solutions))

    def solve_twice(
        self, matrix: Matrix, ridges: Floats, right: Floats, rights_of: Callable[[Buffer], Buffer]
    ) -> list[Floats]:
        """As `solve` and `solve_again`, with one wait. `rights_of` makes the second right sides of the solutions."""
        self._start(matrix, ridges, right)
        self._queue.run(self._launches_again(rights_of(self._solutions), self._second_solutions))
        both = ((each, 0, each.count) for each in (self._solutions, self._second_solutions))
        return list(map(self._unpadded, self._queue.read_together(*both)))

    def _unpadded(self, solutions: Floats) -> Floats:
        return solutions.reshape(self.at_once, -1)[:, : self._count]

    def inverse_diagonal(self, matrix: Matrix, ridge: Floats) -> Floats:
        count = self._count
        groups = ceil_div(self._count, self._sum_squares.group_size)
        self._upload_system(matrix, ridge)
        self._queue.run([*self._launches(1, count), self._sum_squares.launch(groups, 1, *self._arguments(count))])
        return self._queue.read(self._solutions, 0, count)


class _CpuSolver(DeviceSolver):
    """Cholesky on a CPU device. LAPACK's threads would spin after a call, and halve the next kernels' speed."""

    def __init__(self, engine: OpenCLEngine) -> None:
        vector = vector_width(engine.queue.limits.vector_width, np.dtype(np.float64))
        rows, strip = 4 if vector >= 4 else 6, 3
        shape = {"VECTOR": vector, "ROWS": rows, "STRIP": strip}
        super().__init__(engine, "lm/cholesky_cpu.cl", shape, strip * vector)
        self._cholesky, self._solve_again = self._kernel("cholesky"), self._kernel("solve_again")

    def _launches(self, systems: int, width: int) -> list[Launch]:
        return [self._cholesky.launch(1, systems, *self._arguments(width))]

    def _launches_again(self, rights: Buffer, solutions: Buffer) -> list[Launch]:
        arguments = *self._arguments(1, rights, solutions), rights.count // self.at_once
        return [self._solve_again.launch(1, self.at_once, *arguments)]


class _GpuSolver(DeviceSolver):
    """Blocked Cholesky on a GPU. Where groups cannot wait for each other, each band of rows has its own launch."""

    def __init__(self, engine: OpenCLEngine) -> None:
        limits, group_size = engine.queue.limits, engine.reduction.group_size
        # An item holds four rows of a block.
        self._side = side = power_of_two_within(min(math.isqrt(4 * group_size), group_size))
        # Where float64 is slow, a launch for the whole factor could outlast the display driver's patience.
        self._relays = can_relay(limits) and limits.float64_share == 1 and side == _WARP
        shape = {
            "VECTOR": 1,
            "SIDE": side,
            "RELAYS": self._relays,
            "TENSOR": self._relays and limits.has_float64_tensor_cores,
        }
        super().__init__(engine, "lm/cholesky_gpu.cl", shape, side)
        self._start_relay, self._factor, self._substitute = map(self._kernel, ("start_relay", "factor", "substitute"))
        counters = 2 + (self.at_once + 1) * self._stride(self._count) // side
        self._relay = (
            self._queue.allocate(self._solutions.count, np.float64),
            self._queue.allocate(counters * COUNTER_STRIDE, np.int32),
        )

    def _launches(self, systems: int, width: int) -> list[Launch]:
        arguments = *self._arguments(width), systems, *self._relay
        bands = [systems * (self._stride(width) - top) // self._side for top in range(0, self._size, self._side)]
        tasks = [sum(bands)] if self._relays else bands
        firsts = accumulate(tasks, initial=0)
        factors = [
            self._factor.launch(count, 1, *arguments, first) for count, first in zip(tasks, firsts, strict=False)
        ]
        return self._solving(systems, arguments, factors)

    def _launches_again(self, rights: Buffer, solutions: Buffer) -> list[Launch]:
        arguments = *self._arguments(1, rights, solutions), self.at_once, *self._relay
        return self._solving(self.at_once, arguments, [], rights.count // self.at_once)

    def _solving(
        self, systems: int, arguments: tuple[Argument, ...], factors: list[Launch], b_stride: int = 0
    ) -> list[Launch]:
        if not self._relays:
            return [*factors, self._substitute.launch(systems, 1, *arguments, b_stride)]
        start = self._start_relay.launch(ceil_div(systems * self._size, self._start_relay.group_size), 1, *arguments)
        tasks = (1 if factors else 2) * systems * self._size // self._side
        return [start, *factors, self._substitute.launch(tasks, 1, *arguments, b_stride)]


class _FirstRankSolver(Solver):
    """The first rank solves for all: libraries and devices round differently, and all must take the same step."""

    def __init__(self, solver: Solver, ranks: Ranks) -> None:
        self._solver, self._ranks = solver, ranks

    def solve(self, matrix: Matrix, ridges: Floats, right: Floats) -> Floats:
        return self._ranks.first(right if self._ranks.rank else self._solver.solve(matrix, ridges, right))

    def inverse_diagonal(self, matrix: Matrix, ridge: Floats) -> Floats:
        return self._ranks.first(ridge if self._ranks.rank else self._solver.inverse_diagonal(matrix, ridge))


def solver_for(engine: Engine[Any], *, solves_again: bool) -> Solver:
    """Choose the fastest solver for an engine's device and number of weights."""
    ranks = engine.job.ranks
    local = _local_solver(engine, solves_again=solves_again)
    return local if ranks.size == 1 else _FirstRankSolver(local, ranks)


def _local_solver(engine: Engine[Any], *, solves_again: bool) -> Solver:
    if isinstance(engine, OpenCLEngine) and engine.device.has_float64:
        with suppress(OpenCLError):  # The host's answer is as good.
            if engine.device.kind != "cpu":
                return _GpuSolver(engine)
            # NumPy keeps no factor, so for a second right side it would do all its work again.
            if solves_again or engine.job.topology.weight_count <= _LARGEST_FOR_A_THREAD:
                return _CpuSolver(engine)
    return Solver()
