"""An iteration on 1, 2, 4 and more MPI ranks of one core each, with the same rows in all."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import encogpy as eg

WORKLOADS = {"small": ((32, 32, 32, 1), 1 << 19), "fashion": ((784, 128, 10), 60_000)}


def on_each_rank() -> None:
    from mpi4py import MPI

    world = MPI.COMM_WORLD

    def seconds_of(action: Callable[[], object]) -> float:
        times = []
        for _ in range(8):
            world.Barrier()
            started = time.perf_counter()
            action()
            times.append(time.perf_counter() - started)
        return statistics.median(times[1:])

    def step_seconds(sizes: tuple[int, ...], rows: int, steps: int) -> float:
        random = np.random.default_rng(world.rank)
        data = eg.Dataset(*(random.standard_normal((rows, width), np.float32) for width in (sizes[0], sizes[-1])))
        with eg.Trainer(eg.FlatNetwork(sizes, seed=0), data, device="cpu", comm=world) as trainer:
            return seconds_of(lambda: trainer.iterate(steps)) / steps

    # With one row on each rank, a step is all that does not shrink with more ranks.
    times = {
        name: (step_seconds(sizes, rows // world.size, 5), step_seconds(sizes, 1, 100))
        for name, (sizes, rows) in WORKLOADS.items()
    }
    if world.rank == 0:
        print(json.dumps(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most", type=int, default=min(8, os.cpu_count() or 1), help="ranks")
    parser.add_argument("--rounds", type=int, default=5, help="the runs of each count, which take turns")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_rank:
        on_each_rank()
        return
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    one_core = os.environ | {"POCL_MAX_PTHREAD_COUNT": "1", "OPENBLAS_NUM_THREADS": "1"}
    counts = [2**power for power in range(options.most.bit_length())]

    def measured(ranks: int) -> list[list[float]]:
        command = [mpiexec or "mpiexec", "-n", str(ranks), sys.executable, "-m", "benchmarks.ranks", "--as-rank"]
        return list(json.loads(subprocess.check_output(command, env=one_core)).values())

    times = 1e3 * np.median([[measured(ranks) for ranks in counts] for _ in range(options.rounds)], axis=0)
    print("| Ranks |" + "".join(f" {name}, ms | Speed-up | Fixed part, ms |" for name in WORKLOADS))
    for ranks, line in zip(counts, times, strict=True):
        pairs = zip(times[0, :, 0], line, strict=True)
        cells = "".join(f" {taken:.1f} | {one / taken:.2f} | {fixed:.2f} |" for one, (taken, fixed) in pairs)
        print(f"| {ranks} |{cells}")


if __name__ == "__main__":
    main()
