"""Time a training step of encogpy beside NumPy, JAX and PyTorch, and print the tables of docs/performance.md."""

import argparse
import timeit
from dataclasses import replace

import numpy as np

import encogpy as eg
from benchmarks.race import Outcome, race
from benchmarks.workloads import calls, large_batches, standard

# The workloads that a GPU also runs on the portable kernels, and the kilobytes of local memory that those get.
_PORTABLE, _CAPS = ("small", "mid", "fashion", "wide"), (32, 64)


def _print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _print_header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:,.{int(seconds < 1e-4)}f}"


def _ratio(outcome: Outcome) -> str:
    return f"{outcome.ratio:.2f}" if outcome.peer_seconds else ""


def _print_outcome(outcome: Outcome) -> None:
    peers = sorted(outcome.peer_seconds.items(), key=lambda item: item[1])
    _print_row(
        outcome.workload.name,
        f"`{outcome.engine}`",
        _microseconds(outcome.seconds),
        _ratio(outcome),
        "; ".join(f"{name}, {_microseconds(seconds)}" for name, seconds in peers),
        f"{outcome.workload.operations / outcome.seconds / 1e12:.3g}",
        f"{outcome.error:.0e}",
    )


def _print_dropout(rounds: int) -> None:
    _print_header("Workload", "Engine", "µs a step", "With `dropout=0.1`", "Times as long")
    for workload in large_batches():
        plain, dropping = (
            race(job, "gpu", "auto", rounds, with_peers=False)[0] for job in (workload, replace(workload, dropout=0.1))
        )
        times = map(_microseconds, (plain.seconds, dropping.seconds))
        _print_row(workload.name, f"`{dropping.engine}`", *times, f"{dropping.seconds / plain.seconds:.2f}")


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
    device, on_gpu = options.device, options.device == "gpu"
    workloads = {workload.name: workload for workload in (*standard(device), *calls(device))}
    if unknown := set(options.workloads) - set(workloads):
        parser.error(f"unknown workloads {sorted(unknown)}: choose from {', '.join(workloads)}")

    print(*(found for found in eg.devices() if found.id == f"{device}:0"))
    _print_header("Workload", "Engine", "µs a step", "Over the fastest peer", "Peers, µs", "TFLOP/s", "Gradient error")
    portable = {}
    for name in options.workloads or workloads:
        caps = _CAPS if on_gpu and name in _PORTABLE and options.engine == "auto" else ()
        outcome, *portable[name] = race(
            workloads[name], device, options.engine, options.rounds, with_peers=not options.alone, caps=caps
        )
        _print_outcome(outcome)
    if any(portable.values()):
        _print_header("Portable kernels", *(f"{cap} KB: engine, µs and speed over the fastest peer" for cap in _CAPS))
        for outcomes in filter(None, portable.values()):
            cells = (f"`{each.engine}`, {_microseconds(each.seconds)}, {_ratio(each)}" for each in outcomes)
            _print_row(outcomes[0].workload.name, *cells)
    if on_gpu and not options.workloads:
        _print_dropout(options.rounds)
    if not on_gpu:
        print(f"\nA large matrix product in NumPy runs at {blas_speed() / 1e12:.3g} TFLOP/s.")


if __name__ == "__main__":
    main()
