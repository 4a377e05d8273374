"""encogpy and its peers, each set up the way an expert would, behind one small interface."""

import importlib.util
import os
from collections.abc import Iterator
from typing import Protocol

import numpy as np

import encogpy as eg
from benchmarks.updates import BACKPROP_RATE, MOMENTUM, first_state, rule_of
from benchmarks.workloads import Array, Workload, in_weight_order, layers_of
from encogpy.training.timing import ENDLESS

# On a CPU, the peers are faster if they take the rows in chunks that stay in the cache.
CHUNK_ROWS = 4096
# Past this, keeping every layer's outputs for all the rows would take gigabytes.
_MOST_UNCHUNKED_VALUES = 1 << 28


class Contender(Protocol):
    name: str

    def gradient(self) -> Array:
        """The gradient of the first batch at the starting weights, in weight order."""

    def run(self) -> None:
        """Take the number of steps that was given at the start, and wait for them."""


class Encogpy:
    name = "encogpy"

    def __init__(self, workload: Workload, x: Array, y: Array, steps: int, device: str, engine: str) -> None:
        self._batch_size, self._is_lone = workload.batch_size, workload.lone
        self._iterations = steps * (workload.batch_size or workload.rows) // workload.rows
        self.trainer = (eg.EnsembleTrainer if workload.members > 1 else eg.Trainer)(
            workload.networks() if workload.members > 1 else workload.network(),
            eg.Dataset(x, y),
            device=device,
            engine=engine,
            precision=workload.precision,
            method=eg.Backprop(BACKPROP_RATE, MOMENTUM) if workload.method == "backprop" else workload.method,
            batch_size=workload.batch_size,
            dropout=workload.dropout,
            seed=0,
            expected_iterations=ENDLESS,  # The peers' compiling is not counted either.
        )

    def gradient(self) -> Array:
        return np.atleast_2d(self.trainer.evaluate(size=self._batch_size)[1])[-1]

    def run(self) -> None:
        for _ in range(self._iterations if self._is_lone else 1):
            self.trainer.iterate(1 if self._is_lone else self._iterations)


class NumPy:
    name = "NumPy"

    def __init__(self, workload: Workload, x: Array, y: Array, steps: int) -> None:
        self._workload = workload
        self._x = x
        self._y = y
        self._steps = steps
        self._weights = layers_of(workload.network())
        self._state = [first_state(np, workload, array) for array in self._weights]
        self._count, self._last_loss = 0, np.inf

    def _add_chunk(self, x: Array, y: Array, gradient: list[Array]) -> float:
        relu = self._workload.activation == "relu"
        values = [x]
        for index in range(0, len(self._weights), 2):
            sums = values[-1] @ self._weights[index]
            sums += self._weights[index + 1]
            if index < len(self._weights) - 2:
                np.maximum(sums, 0, out=sums) if relu else np.tanh(sums, out=sums)
            values.append(sums)
        delta = values.pop()
        if self._workload.classifies:
            delta -= delta.max(axis=1, keepdims=True)
            loss = -np.vdot(delta, y)
            total = np.exp(delta, out=delta).sum(axis=1, keepdims=True)
            loss += np.log(total).sum()
            delta /= total
        delta -= y
        if not self._workload.classifies:
            loss = np.vdot(delta, delta)
        ones = np.ones(len(x), np.float32)
        for index in range(len(self._weights) - 2, -1, -2):
            below = values.pop()
            gradient[index] += below.T @ delta
            gradient[index + 1] += ones @ delta
            if index:
                delta = delta @ self._weights[index].T
                delta *= below > 0 if relu else np.subtract(1, np.square(below, out=below), out=below)
        return float(loss)

    def _loss_and_gradient(self, first: int) -> tuple[float, list[Array]]:
        rows = self._workload.batch_size or self._workload.rows
        x = self._x[first : first + rows]
        y = self._y[first : first + rows]
        gradient = [np.zeros_like(array) for array in self._weights]
        chunks = (slice(start, start + CHUNK_ROWS) for start in range(0, rows, CHUNK_ROWS))
        loss = sum(self._add_chunk(x[chunk], y[chunk], gradient) for chunk in chunks)
        for array in gradient:
            array *= 1 / rows if self._workload.classifies else 2 / y.size
        return loss, gradient

    def gradient(self) -> Array:
        return in_weight_order(self._loss_and_gradient(0)[1])

    def run(self) -> None:
        batch_size = self._workload.batch_size
        for step in range(self._steps):
            loss, gradient = self._loss_and_gradient(step * (batch_size or 0) % self._workload.rows)
            self._count += 1
            rule, extra = rule_of(self._workload, self._count, loss > self._last_loss)
            for i, part in enumerate(gradient):
                self._weights[i], *self._state[i] = rule(np, self._weights[i], part, *self._state[i], extra)
            self._last_loss = loss


def forms_of_jax(workload: Workload, x: Array, y: Array, steps: int, device: str) -> Iterator[Contender]:
    """Yield JAX in each form that might be its fastest."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    from benchmarks.peer_jax import Jax, JaxEnsemble

    on_cpu, x = device == "cpu", workload.features(x)
    for dtype in _types(workload):
        if workload.members > 1:
            yield from (JaxEnsemble(workload, x, y, steps, on_cpu, dtype, in_turn) for in_turn in {False, on_cpu})
        else:
            yield from (Jax(workload, x, y, steps, on_cpu, dtype, chunk) for chunk in _chunkings(workload, device))


def peers(workload: Workload, x: Array, y: Array, steps: int, device: str) -> Iterator[Contender]:
    """Yield every installed peer that can run a workload."""
    is_plain = workload.members == 1 and not (workload.dropout or workload.ramps)
    if is_plain and device == "cpu":
        yield NumPy(workload, x, y, steps)
    if importlib.util.find_spec("jax"):
        yield from forms_of_jax(workload, x, y, steps, device)
    if is_plain and importlib.util.find_spec("torch"):
        from benchmarks.peer_torch import PyTorch

        chunk = _chunkings(workload, device)[-1]
        yield from (PyTorch(workload, x, y, steps, device == "cpu", dtype, chunk) for dtype in _types(workload))


def _types(workload: Workload) -> list[str]:
    return ["float16", "bfloat16"] if workload.precision == "half" else [workload.precision]


def _chunkings(workload: Workload, device: str) -> list[int | None]:
    if device != "cpu" or workload.batch_size or workload.rows <= 2 * CHUNK_ROWS:
        return [None]
    return [None, CHUNK_ROWS] if workload.rows * sum(workload.widths) < _MOST_UNCHUNKED_VALUES else [CHUNK_ROWS]
