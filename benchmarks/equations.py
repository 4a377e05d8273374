"""Solve Poisson's and Burgers' equations, and time their steps beside the same algorithms in JAX."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import cho_factor, cho_solve

import encogpy as eg
from benchmarks.own_code import medians, run_parts
from benchmarks.updates import adam

jax.config.update("jax_enable_x64", val=True)

_SIZES = (2, 24, 24, 24, 1)
_VISCOSITY = 0.01 / np.pi


@dataclass(frozen=True)
class Problem:
    """`residual` takes an array library, a point, and a function that gives a derivative by some inputs."""

    name: str
    low: tuple[float, float]
    points: int
    # Each holds one input at a value.
    edges: tuple[tuple[int, float], ...]
    residual: Callable[..., Any]
    exact: Callable[[np.ndarray], np.ndarray]
    redraws: bool

    def inside(self, random: np.random.Generator, count: int) -> np.ndarray:
        return random.uniform(self.low, 1, (count, 2))

    def boundary(self) -> eg.Dataset:
        line = np.linspace(self.low, 1, 100)
        x = np.vstack([np.where(np.arange(2) == held, value, line) for held, value in self.edges])
        return eg.Dataset(x, self.exact(x))

    def trainer(self, points: np.ndarray, seed: int = 0, **options: Any) -> eg.Trainer:
        equation = eg.Equation(lambda x, u: self.residual(np, x, lambda *by: u.d(*by) if by else u), points)
        return eg.Trainer(eg.FlatNetwork(_SIZES, seed=seed), self.boundary(), equations=equation, seed=seed, **options)


def _cole_hopf(points: np.ndarray) -> np.ndarray:
    nodes, weights = np.polynomial.hermite.hermgauss(200)
    shifted = points[:, 1:] - np.sqrt(4 * _VISCOSITY * points[:, :1]) * nodes
    heat = weights * np.exp(-np.cos(np.pi * shifted) / (2 * np.pi * _VISCOSITY))
    return -np.sum(np.sin(np.pi * shifted) * heat, axis=1) / heat.sum(axis=1)


PROBLEMS = (
    Problem(
        "Poisson",
        (0, 0),
        2000,
        ((0, 0), (0, 1), (1, 0), (1, 1)),
        lambda xp, x, d: d(0, 0) + d(1, 1) + 2 * np.pi**2 * xp.sin(np.pi * x[0]) * xp.sin(np.pi * x[1]),
        lambda x: np.sin(np.pi * x).prod(axis=1),
        redraws=False,
    ),
    Problem(
        "Burgers",
        (0, -1),
        8000,
        ((0, 0), (1, -1), (1, 1)),
        lambda xp, x, d: d(0) + d() * d(1) - _VISCOSITY * d(1, 1),
        _cole_hopf,
        redraws=True,
    ),
)


def solve(problem: Problem, seed: int, device: str) -> tuple[float, float]:
    """The relative L2 error after 300 iterations, and the seconds that they took with the setting up."""
    random, started = np.random.default_rng(seed), time.perf_counter()
    points = problem.inside(random, problem.points)
    trainer = problem.trainer(points, seed, method="lm", precision="float64", device=device)
    for third in range(3):
        if third and problem.redraws:
            trainer.redraw(0, problem.inside(random, 30 * problem.points))
        trainer.iterate(100)
    seconds = time.perf_counter() - started
    grid = np.dstack(np.meshgrid(*np.linspace(problem.low, 1, 200).T)).reshape(-1, 2)
    truth = problem.exact(grid)
    return np.linalg.norm(trainer.net.predict(grid)[:, 0] - truth) / np.linalg.norm(truth), seconds


def score_solutions(device: str, rounds: int) -> None:
    print("| Equation | Relative L2 error, for each seed | Seconds, median |\n|---|---|---|")
    for problem in PROBLEMS:
        errors, seconds = zip(*(solve(problem, seed, device) for seed in range(1, 1 + rounds)), strict=True)
        print(f"| {problem.name} | {', '.join(f'{error:.1e}' for error in errors)} | {np.median(seconds):.1f} |")


class _InJax:
    """The same residuals, by forward derivatives of one point's output."""

    def __init__(self, problem: Problem, net: eg.FlatNetwork, points: np.ndarray, dtype: type, device: str) -> None:
        layers = [(np.array(layer.weights, dtype), np.array(layer.biases, dtype)) for layer in net.layers]
        boundary, self._problem = problem.boundary(), problem
        self.layers, self.rows = jax.device_put(
            (layers, [np.array(a, dtype) for a in (points, boundary.x, boundary.y.ravel())]), jax.devices(device)[0]
        )
        self.weights, self._unravel = ravel_pytree(self.layers)

    @staticmethod
    def _output(layers: Any, x: Any) -> Any:
        for index, (weights, biases) in enumerate(layers):
            x = (jnp.tanh(x) if index else x) @ weights.T + biases
        return x[0]

    def _inner(self, layers: Any, x: Any) -> Any:
        def derivative(*inputs: int, at: Any = x) -> Any:
            if not inputs:
                return self._output(layers, at)
            along = jnp.eye(2, dtype=x.dtype)[inputs[0]]
            return jax.jvp(lambda near: derivative(*inputs[1:], at=near), (at,), (along,))[1]

        return self._problem.residual(jnp, x, derivative)

    def _terms(self, wrap: Callable[..., Any], layers: Any, rows: Any) -> list[Any]:
        inner = jax.vmap(wrap(self._inner), (None, 0))(layers, rows[0])
        edge = jax.vmap(wrap(lambda layers, x, y: self._output(layers, x) - y), (None, 0, 0))(layers, *rows[1:])
        return [term / len(term) ** 0.5 for term in (inner, edge)]

    def residuals(self, layers: Any, rows: Any) -> Any:
        return jnp.concatenate(self._terms(lambda function: function, layers, rows))

    def loss(self, layers: Any, rows: Any) -> Any:
        return jnp.sum(self.residuals(layers, rows) ** 2)

    def marquardt(self) -> Callable[[], object]:
        """Ten more geodesic iterations at each call, with our rules for the damping."""

        def residuals(weights: Any, rows: Any) -> Any:
            return self.residuals(self._unravel(weights), rows)

        def by_weights(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *arguments: ravel_pytree(jax.grad(function)(*arguments))[0]

        @jax.jit
        def linearised(weights: Any, rows: Any) -> Any:
            jacobian = jnp.concatenate(self._terms(by_weights, self._unravel(weights), rows))
            return residuals(weights, rows), jacobian, jacobian.T @ jacobian

        @jax.jit
        def attempt(weights: Any, damping: Any, rows: Any, now: Any, jacobian: Any, curvature: Any) -> Any:
            factor = cho_factor(curvature + damping / len(now) * jnp.eye(len(weights)))
            step = -cho_solve(factor, now @ jacobian)
            bend = 4 * (residuals(weights + step / 2, rows) + residuals(weights - step / 2, rows) - 2 * now)
            correction = -cho_solve(factor, bend @ jacobian) / 2
            trial = weights + step + correction
            is_trusted = jnp.linalg.norm(correction) <= 0.4 * jnp.linalg.norm(step)
            return trial, is_trusted & (jnp.sum(residuals(trial, rows) ** 2) < now @ now)

        weights, damping, done = self.weights, eg.LevenbergMarquardt().damping, 0

        def run() -> None:
            nonlocal weights, damping, done
            for _ in range(10):
                linear, factor = linearised(weights, self.rows), 10 if done < 50 else 2
                while not (tried := attempt(weights, damping, self.rows, *linear))[1]:
                    damping *= factor
                weights, damping, done = tried[0], damping / factor, done + 1

        return run

    def adam(self, steps: int) -> Callable[[], object]:
        def run(layers: Any, rows: Any) -> Any:
            def step(state: Any, count: Any) -> Any:
                moved = jax.tree.map(
                    lambda w, g, m, s: adam(jnp, w, g, m, s, count),
                    state[0],
                    jax.grad(self.loss)(state[0], rows),
                    *state[1:],
                )
                return jax.tree.transpose(jax.tree.structure(layers), jax.tree.structure((0, 0, 0)), moved), None

            zeros = jax.tree.map(jnp.zeros_like, layers)
            return jax.lax.scan(step, (layers, zeros, zeros), jnp.arange(1, steps + 1, dtype=jnp.float32))[0]

        compiled = jax.jit(run)
        return lambda: jax.block_until_ready(compiled(self.layers, self.rows))


def time_steps(device: str, rounds: int) -> None:
    print("\n| Equation | Method | ms a step | JAX | Over JAX |\n" + "|---" * 5 + "|")
    for problem in PROBLEMS:
        points = problem.inside(np.random.default_rng(0), problem.points)
        for method, precision, steps in (("lm", "float64", 10), ("adam", "float32", 1000 if device == "gpu" else 100)):
            trainer = problem.trainer(points, method=method, precision=precision, device=device)
            peer = _InJax(problem, trainer.net, points, np.dtype(precision).type, device)
            if not np.isclose(peer.loss(peer.layers, peer.rows), trainer.evaluate()[0], rtol=1e-4):
                raise SystemExit("JAX has another loss.")
            runs = [partial(trainer.iterate, steps), peer.marquardt() if method == "lm" else peer.adam(steps)]
            ours, theirs = (1e3 * seconds / steps for seconds in medians(runs, rounds))
            print(f"| {problem.name} | {method}, {precision} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.2f} |")


def measure_memory(device: str, rounds: int) -> None:
    """Each size runs in a process of its own."""
    print("\n| Points | The Jacobian would take, MiB | The process's peak, MiB |\n|---|---|---|")
    for count in (8000, 32_000, 128_000):
        script = f"""
import numpy as np, encogpy as eg
equation = eg.Equation(lambda x, u: u.d(0) + u * u.d(1) - u.d(1, 1), np.random.default_rng(0).random(({count}, 2)))
net = eg.FlatNetwork({_SIZES}, seed=0)
eg.Trainer(net, None, equations=equation, method="lm", precision="float64", device={device!r}).iterate(2)
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
print({count} * len(net.weights) >> 17, "|", peak >> 10)"""
        print(f"| {count:,} | {subprocess.check_output([sys.executable, '-c', script], text=True).strip()} |")


if __name__ == "__main__":
    run_parts(__doc__, solutions=score_solutions, steps=time_steps, memory=measure_memory)
