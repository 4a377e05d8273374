"""Time a training step of encogpy beside NumPy, JAX and PyTorch, and print the ratios."""

import argparse
import timeit

import numpy as np

import encogpy as eg
from benchmarks.race import Outcome, race
from benchmarks.workloads import calls, standard

HEADER = (
    "| Workload | Engine | Gradient error | µs a step | TFLOP/s | Over the fastest peer | Peers, µs |\n"
    "|---|---|---|---|---|---|---|"
)


def row(outcome: Outcome) -> str:
    peers = sorted(outcome.peer_seconds.items(), key=lambda item: item[1])
    cells = (
        outcome.workload.name,
        outcome.engine,
        f"{outcome.error:.0e}",
        f"{outcome.seconds * 1e6:,.1f}",
        f"{outcome.workload.operations / outcome.seconds / 1e12:.3g}",
        f"{outcome.ratio:.2f}" if peers else "",
        "; ".join(f"{name} {seconds * 1e6:,.0f}" for name, seconds in peers),
    )
    return f"| {' | '.join(cells)} |"


def blas_speed() -> float:
    """The operations a second of NumPy's largest float32 products: about the most that this CPU can do."""
    matrix = np.random.default_rng(0).standard_normal((3000, 3000), dtype=np.float32)
    return 2 * len(matrix) ** 3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="the names of those to run (default: all)")
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--rounds", type=int, default=5, help="timed calls of each contender")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    workloads = {workload.name: workload for workload in (*standard(options.device), *calls(options.device))}
    if unknown := set(options.workloads) - set(workloads):
        parser.error(f"unknown workloads {sorted(unknown)}: choose from {', '.join(workloads)}")

    print(*(device for device in eg.devices() if device.id == f"{options.device}:0"), "", HEADER, sep="\n")
    for name in options.workloads or workloads:
        outcome = race(workloads[name], options.device, options.engine, options.rounds, not options.alone)
        print(row(outcome), flush=True)
    if options.device == "cpu":
        print(f"\nA large matrix product in NumPy runs at {blas_speed() / 1e12:.3g} TFLOP/s.")


if __name__ == "__main__":
    main()
