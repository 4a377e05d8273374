"""Look for cliffs: time many widths, depths and row counts beside the fastest peer."""

import argparse
import random
from itertools import product

import encogpy as eg
from benchmarks.race import race
from benchmarks.speed import HEADER, row
from benchmarks.workloads import Workload

WIDTHS = (3, 10, 17, 33, 50, 100, 129, 200, 300, 500)
HIDDEN_LAYERS = (1, 2, 3, 4)
ROWS = (1000, 30_000, 1_000_000)


def workloads(most_operations: float) -> list[Workload]:
    """Each width is that of the input and of every hidden layer. Half are relu classifiers of ten classes."""
    cases = []
    for (index, width), hidden, (place, rows) in product(enumerate(WIDTHS), HIDDEN_LAYERS, enumerate(ROWS)):
        classifies = (index + hidden + place) % 2 == 1
        sizes = (*[width] * (hidden + 1), 10 if classifies else 1)
        activation = "relu" if classifies else "tanh"
        name = f"{width}×{hidden} {activation} {rows:,}"  # noqa: RUF001
        cases.append(Workload(name, sizes, rows, activation=activation, classifies=classifies))
    return [case for case in cases if case.operations <= most_operations]


def sample(cases: list[Workload], each: int) -> list[Workload]:
    """Take this many depths, at random, for each width and row count."""
    groups: dict[tuple[int, int], list[Workload]] = {}
    for case in random.Random(0).sample(cases, len(cases)):
        groups.setdefault((case.sizes[0], case.rows), []).append(case)
    return [case for key in sorted(groups) for case in groups[key][:each]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    parser.add_argument("--depths", type=int, default=4, help="how many of the four to try for each width and rows")
    parser.add_argument("--most-operations", type=float, default=float("inf"), help="leave out longer steps")
    parser.add_argument("--widths", type=int, nargs="+", choices=WIDTHS, default=WIDTHS)
    parser.add_argument("--rows", type=int, nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    print(HEADER)
    outcomes = []
    cases = workloads(options.most_operations)
    chosen = [case for case in cases if case.sizes[0] in options.widths and case.rows in options.rows]
    for workload in sample(chosen, options.depths):
        outcomes.append(race(workload, options.device, "auto", options.rounds, effort=0.1))
        print(row(outcomes[-1]), flush=True)
    outcomes.sort(key=lambda outcome: outcome.ratio)
    lowest, middle = outcomes[0], outcomes[len(outcomes) // 2]
    print(f"\n{len(outcomes)} cases. Lowest: {lowest.ratio:.2f} ({lowest.workload.name}). Median: {middle.ratio:.2f}.")


if __name__ == "__main__":
    main()
