"""Time 1,000 steps of a small network of a new shape beside JAX, each in a new process and with its compiling."""

import argparse
import importlib
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import encogpy as eg
from benchmarks.contenders import forms_of_jax
from benchmarks.workloads import Workload

_STEPS, _ROWS = 1000, 300
# The first only fills the driver's cache, as any earlier job would have.
_WIDTHS = (20, 53, 51, 55, 49, 57)


def _seconds(contender: str, width: int, device: str) -> float:
    """From the arrays to the trained weights. The imports are left out."""
    workload = Workload("new shape", (3, width, width, 1), _ROWS)
    (x, y), net = workload.data(), workload.network()
    importlib.import_module("benchmarks.peer_jax" if contender == "JAX" else "pyopencl")
    started = time.perf_counter()
    if contender == "JAX":
        next(forms_of_jax(workload, x, y, _STEPS, device)).run()
    else:
        eg.Trainer(net, eg.Dataset(x, y), device=device).iterate(_STEPS)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], required=True)
    device = parser.parse_args().device
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        first, *turns = (
            [pool.submit(_seconds, contender, width, device).result() for contender in ("encogpy", "JAX")]
            for width in _WIDTHS
        )
    ours, jax = map(statistics.median, zip(*turns, strict=True))
    print(f"encogpy {ours:.2f} s and JAX {jax:.2f} s: {jax / ours:.2f} times as fast.")
    print(f"The first job took encogpy {first[0]:.1f} s.")


if __name__ == "__main__":
    main()
