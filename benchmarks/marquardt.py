"""Time an iteration of Levenberg-Marquardt beside one that builds the Jacobian, in NumPy or on a GPU in JAX."""

import argparse
import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import encogpy as eg
from benchmarks.contenders import CHUNK_ROWS
from benchmarks.workloads import Array, Workload

ROWS = 20_000
SHAPES = ((2, 20, 20, 1), (3, 100, 1), (23, 20, 1), (21, 20, 3))
ITERATIONS = 8


class Peer:
    """The same algorithm for any array library `xp`. Its Jacobian is in encogpy's weight order."""

    def __init__(self, xp: Any, net: eg.FlatNetwork, x: Any, y: Any, compiled: Callable[..., Any], chunk: int) -> None:
        self._xp = xp
        self._net = net
        self._data = (x, y)
        self._chunk = chunk
        self.weights = xp.asarray(net.weights.astype(x.dtype))
        self._damping = 0.1
        self.accumulate = partial(compiled(self._equations), x=x, y=y)
        self.solve, self._error = compiled(self._solve), compiled(self._summed_squares)

    def _forward(self, weights: Any, x: Any) -> tuple[list[Any], list[Any]]:
        starts = self._net.weight_index[::-1]
        matrices = [
            weights[a:b].reshape(n, -1) for n, b, a in zip(self._net.sizes[1:], starts, starts[1:], strict=False)
        ]
        values = [x.T]
        for matrix in matrices:
            sums = matrix[:, :-1] @ values[-1] + matrix[:, -1:]
            values.append(sums if matrix is matrices[-1] else self._xp.tanh(sums))
        return matrices, values

    def _summed_squares(self, weights: Any, x: Any, y: Any) -> Any:
        return ((self._forward(weights, x)[1][-1] - y.T) ** 2).sum()

    def _jacobian(self, matrices: list[Any], values: list[Any], output: int) -> Any:
        """Weights by rows."""
        xp = self._xp
        ones = self._xp.ones_like(values[0][:1])
        delta = xp.eye(len(values[-1]), dtype=ones.dtype)[:, [output]] * ones
        pairs = []
        for matrix, below in zip(matrices[::-1], values[-2::-1], strict=True):
            pairs.append((delta[:, None], xp.vstack([below, ones])))
            delta = matrix[:, :-1].T @ delta * (1 - below * below) if below is not values[0] else delta
        if xp is not np:
            return xp.vstack([(a * b).reshape(-1, ones.size) for a, b in pairs])
        jacobian = np.empty((self._net.weights.size, ones.size), ones.dtype)
        for (a, b), part in zip(pairs, np.split(jacobian, self._net.weight_index[1:-1]), strict=True):
            np.multiply(a, b, out=part.reshape(len(a), len(b), -1))
        return jacobian

    def _equations(self, weights: Any, x: Any, y: Any) -> tuple[Any, Any, Any]:
        square = gradient = error = 0
        for first in range(0, len(x), self._chunk):
            matrices, values = self._forward(weights, x[first : first + self._chunk])
            for output, residuals in enumerate(values[-1] - y[first : first + self._chunk].T):
                jacobian = self._jacobian(matrices, values, output)
                square = square + jacobian @ jacobian.T
                gradient = gradient + jacobian @ residuals
                error = error + residuals @ residuals
        return square, gradient, error

    def _solve(self, square: Any, gradient: Any, damping: float) -> Any:
        return self._xp.linalg.solve(square + damping * self._xp.eye(len(square), dtype=square.dtype), gradient)

    def iterate(self, count: int) -> None:
        for _ in range(count):
            square, gradient, error = self.accumulate(self.weights)
            while (
                not self._error(trial := self.weights - self.solve(square, gradient, self._damping), *self._data)
                < error
            ):
                self._damping *= 10
            self.weights, self._damping = trial, self._damping / 10


def make_peer(net: eg.FlatNetwork, x: Array, y: Array, device: str) -> Peer:
    if device == "cpu":
        return Peer(np, net, x, y, lambda function: function, CHUNK_ROWS)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    jax.config.update("jax_enable_x64", val=True)

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        jitted = jax.jit(function)
        return lambda *given, **named: jax.block_until_ready(jitted(*given, **named))

    return Peer(jax.numpy, net, jax.numpy.asarray(x), jax.numpy.asarray(y), compiled, len(x))


def milliseconds(device: str, *works: Callable[[], object]) -> list[float]:
    """The median of five turns."""

    def timed(work: Callable[[], object]) -> float:
        time.sleep(0.25 * (device == "cpu"))  # The threads of BLAS spin for a while.
        started = time.perf_counter()
        work()
        return 1e3 * (time.perf_counter() - started)

    return [
        statistics.median(times) for times in zip(*([timed(work) for work in works] for _ in range(5)), strict=True)
    ]


def compare(sizes: tuple[int, ...], precision: str, device: str) -> str:
    workload = Workload("", sizes, ROWS)
    x, y = (array.astype(precision) for array in workload.data())
    net = workload.network()
    peer = make_peer(workload.network(), x, y, device)
    trainer = eg.Trainer(net, eg.Dataset(x, y), method="lm", precision=precision, device=device)
    accumulate = partial(trainer._recovery.optimizer._curvature, net.weights.copy(), 0, 0)
    square = np.asarray(accumulate())
    peer_square, gradient, _ = peer.accumulate(peer.weights)
    if not np.abs(square - np.asarray(peer_square)).max() <= 1e-4 * np.abs(square).max():
        raise SystemExit(f"{sizes}: the two matrices differ.")
    trainer.iterate(), peer.iterate(1)

    whole = milliseconds(device, partial(trainer.iterate, ITERATIONS), partial(peer.iterate, ITERATIONS))
    parts = milliseconds(
        device,
        lambda: (accumulate(), trainer.evaluate()),
        partial(
            trainer._recovery.optimizer._solver.solve,
            accumulate(),
            np.ones((1, len(square))),
            np.ones(len(square)),
        ),
        partial(peer.accumulate, peer.weights),
        partial(peer.solve, peer_square, gradient, 1.0),
    )
    ours, theirs = (
        f"{total / ITERATIONS:.1f} ({a:.1f} + {b:.1f})"
        for total, a, b in zip(whole, parts[::2], parts[1::2], strict=True)
    )
    return f"| {'-'.join(map(str, sizes))} | {precision} | {ours} | {theirs} | {whole[1] / whole[0]:.2f} |"


def mebibytes_beyond_the_data(rows: int, device: str) -> tuple[float, float]:
    """The host's peak and the device's buffers, less the data and its copy. It needs a process of its own."""
    workload = Workload("", SHAPES[0], rows)
    x, y = workload.data()
    trainer = eg.Trainer(workload.network(), eg.Dataset(x, y), method="lm", device=device)
    trainer.iterate()
    copy = {trainer._recovery.optimizer.rows.x, trainer._recovery.optimizer.rows.y}
    held = sum(
        buffer.count * buffer.dtype.itemsize for buffer in set(trainer._recovery.optimizer.engine.queue._buffers) - copy
    )
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - (x.nbytes + y.nbytes) * (1 + (device == "cpu"))
    return peak / 2**20, held / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    device = parser.parse_args().device
    context = multiprocessing.get_context("spawn")
    # First, because a child's peak starts from its parent's. The first run only fills the kernel cache.
    for index, rows in enumerate((ROWS, ROWS, 10 * ROWS, 100 * ROWS)):
        with context.Pool(1) as pool:
            host, held = pool.apply(mebibytes_beyond_the_data, (rows, device))
        if index:
            print(f"{rows:,} rows: beyond the data, the process peaks at {host:.0f} MiB and buffers hold {held:.0f}.")
    peer = "NumPy" if device == "cpu" else "JAX"
    print(
        f"\n| Network | Precision | ms an iteration (sums + one solve) | {peer} | Over {peer} |\n|---|---|---|---|---|"
    )
    for sizes in SHAPES:
        for precision in ("float32", "float64"):
            print(compare(sizes, precision, device), flush=True)


if __name__ == "__main__":
    main()
