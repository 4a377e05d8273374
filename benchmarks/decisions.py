"""What decisions rest on: intervals under growing noise, a beam beside a Gaussian process, and missing targets."""

import time
import warnings
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.preprocessing import StandardScaler

import encogpy as eg

BEAM_RANGES = {
    "force": (100, 1000),
    "length": (0.5, 2),
    "modulus": (7e10, 2.1e11),
    "width": (0.02, 0.1),
    "height": (0.02, 0.1),
}
_FRESH_ROWS, _SEEDS = 10_000, range(3)


def fit(table: pd.DataFrame, target: str | list[str], effort: str = "good", **options: Any) -> Any:
    return eg.fit(table, target, effort=effort, verbose=False, **options)


def growing_noise(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    a, b, c = random.random((3, rows))
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": np.sin(6 * a) + b + (0.05 + 0.45 * a) * random.normal(size=rows)})


def beams(rows: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.uniform(*ends, rows) for name, ends in BEAM_RANGES.items()})
    return table.assign(deflection=table.eval("force * length**3 / (modulus * width * height**3)"))


def related_targets(rows: int, seed: int, noise: float) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(-1, 1, (rows, 4)), columns=list("abcd"))
    first = np.sin(2 * table.a) + table.b * table.c
    second = table.d**2 - table.a
    targets = {"p": first, "q": second, "r": first + second, "s": first - 0.5 * second}
    return table.assign(**{name: values + noise * random.normal(size=rows) for name, values in targets.items()})


def intervals() -> None:
    print("| Rows | Effort | Covered in each fifth | Mean width |\n|---|---|---|---|")
    fresh = growing_noise(_FRESH_ROWS, 100)
    for rows, seed, effort in ((n, s, e) for n in (1000, 4000) for s in _SEEDS for e in ("quick", "good")):
        low, high = (end[:, 0] for end in fit(growing_noise(rows, seed), "y", effort).predict_interval(fresh))
        covered = fresh.y.between(low, high).groupby(fresh.a // 0.2).mean()
        coverages = ", ".join(f"{coverage:.1%}" for coverage in covered)
        print(f"| {rows:,} | {effort} | {coverages} | {np.mean(high - low):.3f} |")


def _gaussian_process(table: pd.DataFrame, fresh: pd.DataFrame, *, by_logarithms: bool) -> Any:
    table, fresh = (np.log(rows) if by_logarithms else rows for rows in (table, fresh))
    scaler = StandardScaler()
    kernel = ConstantKernel() * RBF(np.ones(len(BEAM_RANGES))) + WhiteKernel(1e-3, (1e-10, 1))
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    process.fit(scaler.fit_transform(table[list(BEAM_RANGES)]), table.deflection)
    predicted = process.predict(scaler.transform(fresh[list(BEAM_RANGES)]))
    return np.exp(predicted) if by_logarithms else predicted


def beam(sizes: tuple[int, ...]) -> None:
    print("\n| Runs | Model | Median relative error | Negative | Seconds |\n|---|---|---|---|---|")
    fresh = beams(2000, 100)
    contenders = {
        "encogpy": lambda table: fit(table, "deflection").predict(fresh)[:, 0],
        "Gaussian process": lambda table: _gaussian_process(table, fresh, by_logarithms=False),
        "Gaussian process, logarithms by hand": lambda table: _gaussian_process(table, fresh, by_logarithms=True),
    }
    for rows, (name, predict) in product(sizes, contenders.items()):
        started = time.perf_counter()
        predicted = predict(beams(rows, 0))
        seconds = time.perf_counter() - started
        error = np.median(np.abs(predicted / fresh.deflection - 1))
        print(f"| {rows:,} | {name} | {100 * error:.2g}% | {np.mean(predicted < 0):.1%} | {seconds:.1f} |", flush=True)


def missing_targets() -> None:
    print("\n| Seed | RMSE, all present | A fifth missing | Ratio |\n|---|---|---|---|")
    fresh = related_targets(_FRESH_ROWS, 100, 0.1)
    targets = list("pqrs")
    for seed in _SEEDS:
        whole = related_targets(400, seed, 0.1)
        incomplete = whole.assign(**whole[targets].mask(np.random.default_rng(seed).random((400, 4)) < 0.2))
        errors = [
            np.sqrt(np.mean((fit(training_table, targets).predict(fresh) - fresh[targets].to_numpy()) ** 2))
            for training_table in (whole, incomplete)
        ]
        print(f"| {seed} | {errors[0]:.4f} | {errors[1]:.4f} | {errors[1] / errors[0]:.3f} |")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        intervals()
        missing_targets()
        beam((400, 4000))
