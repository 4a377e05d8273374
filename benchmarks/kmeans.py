"""An iteration of k-means on a million points, beside scikit-learn on a CPU, or PyTorch and JAX on a GPU."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import encogpy as eg
from encogpy.cluster import KMeans
from encogpy.cluster.points import Points
from encogpy.cluster.schedules import lloyd_on
from encogpy.runtime.devices import find_device
from encogpy.runtime.queue import Queue

SHAPES = ((8, 16), (32, 64), (128, 256))
# A run takes the start to the centres after a number of iterations.
Run = Callable[[int], np.ndarray]


def ours(x: np.ndarray, start: np.ndarray, device: str, kernel: str, precision: str) -> tuple[str, Run]:
    points = Points.framed(x, None)[0]
    lloyd = lloyd_on(Queue(find_device(device)), points, len(start), kernel, precision)

    def run(iterations: int) -> np.ndarray:
        assert lloyd.iterate(points.frame.into(start), iterations, 0)[0] == iterations
        return points.frame.out_of(lloyd.last_move()[1])

    return lloyd.kernel, run


def scikit_learn_peers(x: np.ndarray, start: np.ndarray, half: bool) -> Iterator[tuple[str, Run]]:
    """Its own iteration, without the checks and the last labelling of `fit`."""
    from sklearn.cluster._k_means_lloyd import lloyd_iter_chunked_dense
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
    from threadpoolctl import ThreadpoolController

    weights = np.ones(len(x), x.dtype)
    labels = np.zeros(len(x), np.int32)
    pools = ThreadpoolController()

    def run(iterations: int) -> np.ndarray:
        centres = start
        masses, shifts = np.zeros((2, len(start)), x.dtype)
        with pools.limit(limits=1, user_api="blas"):
            for _ in range(iterations):
                old, centres = centres, np.zeros_like(start)
                lloyd_iter_chunked_dense(
                    x, weights, old, centres, masses, labels, shifts, _openmp_effective_n_threads()
                )
        return centres

    yield "scikit-learn", run


def torch_peers(x: np.ndarray, start: np.ndarray, half: bool) -> Iterator[tuple[str, Run]]:
    import torch

    exact, first = torch.from_numpy(x).cuda(), torch.from_numpy(start).cuda()
    points = exact.half() if half else exact
    centres = first.clone()
    ones = torch.ones(len(x), device="cuda")

    def step() -> None:
        norms = centres.square().sum(1).to(points.dtype)
        labels = torch.addmm(norms, points, centres.T.to(points.dtype), alpha=-2).argmin(1)
        counts = ones.new_zeros(len(start)).index_add_(0, labels, ones)
        centres.copy_(torch.zeros_like(centres).index_add_(0, labels, exact) / counts[:, None])

    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()

    def run(iterations: int) -> np.ndarray:
        centres.copy_(first)
        for _ in range(iterations):
            graph.replay()
        return centres.cpu().numpy()

    yield "PyTorch", run


def jax_peers(x: np.ndarray, start: np.ndarray, half: bool) -> Iterator[tuple[str, Run]]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax
    import jax.numpy as jnp

    points = jnp.asarray(x, jnp.float16 if half else jnp.float32)
    dot = partial(jnp.dot, precision=None if half else "highest", preferred_element_type=jnp.float32)

    @partial(jax.jit, static_argnums=(0, 1))
    def iterate(by_product: bool, iterations: int, points: Any, centres: Any) -> Any:
        def step(centres: Any, _: None) -> tuple[Any, None]:
            labels = jnp.argmin((centres**2).sum(1) - 2 * dot(points, centres.T.astype(points.dtype)), axis=1)
            members = jax.nn.one_hot(labels, len(start), dtype=points.dtype)
            sums = dot(members.T, points) if by_product else jnp.zeros_like(centres).at[labels].add(points)
            return sums / members.sum(0, dtype=jnp.float32)[:, None], None

        return jax.lax.scan(step, centres, length=iterations)[0]

    for name, by_product in (("JAX by product", True), ("JAX by scatter", False)):
        yield name, lambda count, as_product=by_product: np.asarray(iterate(as_product, count, points, start))


def seconds_of(action: Callable[[], object]) -> float:
    time.sleep(0.2)  # Threads of the last contender may still be spinning.
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    parser.add_argument("--kernel", default="auto")
    parser.add_argument("--half", action="store_true")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--whole", action="store_true", help="also time a fit from k-means++, beside scikit-learn's")
    options = parser.parse_args()
    on_gpu = options.device == "gpu"
    precision = "half" if options.half else "float32"
    makers = () if options.alone else (torch_peers, jax_peers) if on_gpu else (scikit_learn_peers,)
    print("| d, k | Kernel | ms an iteration | Over the fastest peer | Peers, ms |")
    for dimensions, clusters in SHAPES:
        x = 10 * np.random.default_rng(0).random((1_000_000, dimensions), np.float32) - 5
        start = x[:clusters].copy()
        iterations = 30 if on_gpu else max(2, 128 // dimensions)
        runs = dict([ours(x, start, options.device, options.kernel, precision)])
        runs |= {name: run for make in makers for name, run in make(x, start, options.half)}
        inertias = [
            -KMeans(clusters, run(iterations), max_iter=1, device="numpy").fit(x[:50_000]).inertia_
            for run in runs.values()
        ]
        if np.ptp(inertias) > (1e-2 if options.half else 1e-4) * abs(inertias[0]):
            raise SystemExit(f"The contenders disagree: {dict(zip(runs, inertias, strict=True))}")
        turns = [[seconds_of(partial(run, iterations)) for run in runs.values()] for _ in range(5 if on_gpu else 11)]
        (kernel, ours_ms), *peers = zip(runs, 1e3 * np.median(turns, axis=0) / iterations, strict=True)
        ratio = f"{statistics.median(min(turn[1:]) / turn[0] for turn in turns):.2f}" if peers else ""
        shown = "; ".join(f"{name} {value:.3g}" for name, value in peers)
        print(f"| {dimensions}, {clusters} | {kernel} | {ours_ms:.3g} | {ratio} | {shown} |", flush=True)
        if options.whole:
            from sklearn import cluster

            for model in (KMeans(clusters, device=options.device), cluster.KMeans(clusters)):
                seconds = seconds_of(partial(model.set_params(max_iter=20, tol=0, random_state=0).fit, x))
                package = type(model).__module__.partition(".")[0]
                print(f"  {package}: 20 iterations from k-means++ in {seconds:.2f} s, inertia {model.inertia_:.6g}")


if __name__ == "__main__":
    main()
