"""Give each training method the same seconds on three kinds of problem, and report the error that it reaches."""

import argparse
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import encogpy as eg

METHODS: dict[str, dict[str, Any]] = {
    "lm, float64": {"method": "lm", "precision": "float64"},
    "lm, float32": {"method": "lm"},
    "lm, Bayesian": {"method": eg.LevenbergMarquardt(bayesian=True), "precision": "float64"},
    "scg": {"method": "scg"},
    "irprop+": {"method": "irprop+"},
    "adam": {"method": "adam"},
    "adam, batches of 200": {"method": "adam", "batch_size": 200, "seed": 0},
    "quickprop": {"method": "quickprop"},
    "backprop": {"method": "backprop"},
    "manhattan": {"method": "manhattan"},
}


@dataclass(frozen=True)
class Problem:
    """With a `truth`, training stops early by `validation`, and the error is that against the noiseless rows."""

    sizes: tuple[int, ...]
    training: eg.Dataset
    validation: eg.Dataset | None = None
    truth: eg.Dataset | None = None


def friedman(rows: int, noise: float, seed: int) -> eg.Dataset:
    """Friedman's first function (1991) of ten inputs, scaled to about 1."""
    random = np.random.default_rng(seed)
    x = random.random((rows, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return eg.Dataset((x - 0.5) * 3.5, (y + random.normal(0, noise, rows) - 14.4) / 5)


def problems() -> dict[str, Problem]:
    x = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    truth = friedman(20_000, 0, seed=2)
    return {
        "exact": Problem((2, 20, 20, 1), eg.Dataset(x, np.sin(np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1]))),
        "noisy": Problem((10, 32, 1), friedman(800, 1, seed=0), friedman(200, 1, seed=1), truth),
        "large": Problem((10, 128, 64, 1), friedman(200_000, 1, seed=0), friedman(10_000, 1, seed=1), truth),
    }


def error_after(seconds: float, problem: Problem, options: dict[str, Any], device: str, seed: int) -> float:
    def trainer() -> eg.Trainer:
        return eg.Trainer(eg.FlatNetwork(problem.sizes, seed=seed), problem.training, device=device, **options)

    trainer().fit(1, validation=problem.validation)  # Compiling is not timed.
    running = trainer()
    end = time.perf_counter() + seconds
    if problem.truth:
        running.fit(10**9, validation=problem.validation, callback=lambda _: time.perf_counter() > end)
        return _error(running.net, problem.truth)
    # Adam's error jumps about, so the best of many stops counts. Measuring them on the host would wake BLAS's threads.
    stops = []
    count = 1
    converged = False
    while not converged and (started := time.perf_counter()) < end:
        converged = running.fit(count).reason == "converged"
        stops.append(running.net.copy())
        count = max(1, min(4 * count, int(count * 0.2 / (time.perf_counter() - started))))
    return min(_error(net, problem.training) for net in stops)


def _error(net: eg.FlatNetwork, data: eg.Dataset) -> float:
    return float(np.mean((net.predict(data.x)[:, 0] - data.y) ** 2))


def sine_errors(seed: int, device: str) -> list[float]:
    """The error against the true curve of plain and of Bayesian LM, from 100 points with noise of 0.1."""
    random = np.random.default_rng(seed)
    grid = np.linspace(-1, 1, 1000)
    x = np.linspace(-1, 1, 100)
    data = eg.Dataset(x, np.sin(np.pi * x) + random.normal(0, 0.1, 100))
    errors = []
    for bayesian in (False, True):
        net = eg.FlatNetwork([1, 40, 1], seed=seed)
        method = eg.LevenbergMarquardt(bayesian=bayesian)
        eg.Trainer(net, data, method=method, precision="float64", device=device).fit(300)
        errors.append(_error(net, eg.Dataset(grid, np.sin(np.pi * grid))))
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--problems", nargs="+", default=["exact", "noisy", "large"])
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=1, help="starting weights to try, each with its own figure")
    options = parser.parse_args()
    cases = {name: problems()[name] for name in options.problems}
    print(f"| Method | {' | '.join(cases)} |\n|---|{'---|' * len(cases)}")
    for name in options.methods:
        cells = []
        for problem in cases.values():
            try:
                run = partial(error_after, options.seconds, problem, METHODS[name], options.device)
                cells.append(", ".join(f"{run(seed):.1e}" for seed in range(options.seeds)))
            except (eg.OptionError, eg.DivergenceError) as error:
                cells.append("refused" if isinstance(error, eg.OptionError) else "diverged")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if "lm, Bayesian" not in options.methods:
        return
    plain, bayesian = np.transpose([sine_errors(seed, options.device) for seed in range(10)])
    print(f"\nNoisy sine, ten draws: plain LM {plain.mean():.1e}, Bayesian {bayesian.mean():.1e}. Ratios:")
    print(*(f"{ratio:.1f}" for ratio in sorted(plain / bayesian)))


if __name__ == "__main__":
    main()
