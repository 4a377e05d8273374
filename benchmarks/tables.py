"""Set `encogpy.fit` with its defaults beside scikit-learn: accuracy, time on a large table, and time to load."""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, metrics, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import encogpy as eg
from benchmarks.workloads import Array

# Each set, and whether it has classes.
SETS: dict[str, tuple[Callable[[], tuple[Array, Array]], bool]] = {
    "digits": (lambda: datasets.load_digits(return_X_y=True), True),
    "wine": (lambda: datasets.load_wine(return_X_y=True), True),
    "breast cancer": (lambda: datasets.load_breast_cancer(return_X_y=True), True),
    "diabetes": (lambda: datasets.load_diabetes(return_X_y=True), False),
    "friedman1": (lambda: datasets.make_friedman1(2000, noise=1, random_state=0), False),
}
LARGE_SETS: dict[str, tuple[Callable[[], tuple[Array, Array]], bool]] = {
    "friedman1, 50,000": (lambda: datasets.make_friedman1(66_667, noise=1, random_state=0), False),
    "clusters, 50,000": (
        lambda: datasets.make_classification(66_667, n_informative=10, n_classes=4, random_state=0),
        True,
    ),
}


def frame(x: Array) -> pd.DataFrame:
    return pd.DataFrame(x, columns=[f"x{index}" for index in range(x.shape[1])])


def peers(classifies: bool, seed: int) -> list[Any]:
    if classifies:
        mlp = make_pipeline(StandardScaler(), neural_network.MLPClassifier(random_state=seed))
        return [mlp, ensemble.HistGradientBoostingClassifier(random_state=seed)]
    mlp = make_pipeline(StandardScaler(), neural_network.MLPRegressor(random_state=seed))
    scaled = TransformedTargetRegressor(mlp, transformer=StandardScaler())
    return [scaled, ensemble.HistGradientBoostingRegressor(random_state=seed)]


def one_split(x: Array, y: Array, classifies: bool, seed: int, device: str) -> list[float]:
    """Return what `fit` reported, and then each contender's test score and seconds."""
    x, test_x, y, test_y = train_test_split(x, y, random_state=seed, stratify=y if classifies else None)
    score = metrics.accuracy_score if classifies else metrics.r2_score
    time.sleep(0.25)  # The threads of BLAS and OpenMP spin for a while.
    started = time.perf_counter()
    model = eg.fit(frame(x).assign(y=y), "y", effort="quick", seed=seed, device=device, verbose=False)
    seconds = time.perf_counter() - started
    predicted = model.predict_labels(test_x) if classifies else model.predict(test_x)
    found = [model.scores["accuracy" if classifies else "r2"], score(test_y, predicted), seconds]
    for peer in peers(classifies, seed):
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):  # The MLP seldom converges in its default 200 epochs.
            peer.fit(x, y)
        seconds = time.perf_counter() - started
        found += [score(test_y, peer.predict(test_x)), seconds]
    return found


def accuracy(sets: dict[str, Any], splits: int, device: str) -> None:
    print("| Set | `fit` reported | `fit` | s | MLP | s | HistGradientBoosting | s | `fit`'s first run, s |")
    print("|---" * 9 + "|")
    for name, (load, classifies) in sets.items():
        runs = np.array([one_split(*load(), classifies, seed, device) for seed in range(splits)])
        means = runs.mean(axis=0)
        medians = np.median(runs, axis=0)
        cells = [f"{means[0]:.4f}", *(f"{means[i]:.4f} | {medians[i + 1]:.2f}" for i in (1, 3, 5)), f"{runs[0, 2]:.1f}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


_REPORT = "print(time.time(), open('/proc/self/status').read().split('VmHWM:')[1].split()[0], flush=True); os._exit(0)"
_FIRST_ITERATION = f"""
import os, sys, time
from encogpy.cli import main
from encogpy.training.run import Run
def first(*given, **named):
    {_REPORT}
Run.advance = first
options = ["--target", "y", "--effort", "quick", "-q", "--device", sys.argv[2]]
main(["fit", sys.argv[1], "-o", sys.argv[1] + ".h5", *options])
"""
_READ_CSV = f"import os, sys, time, pandas; pandas.read_csv(sys.argv[1]); {_REPORT}"


def _seconds_and_mebibytes(script: str, *arguments: object) -> tuple[float, float]:
    """The best of three new processes, from their start."""
    runs = []
    for _ in range(3):
        started = time.time()
        ended, peak = subprocess.check_output([sys.executable, "-c", script, *map(str, arguments)]).split()
        runs.append((float(ended) - started, int(peak) / 1024))
    return min(runs)


def loading(device: str) -> None:
    """The smallest table stands for the start-up."""
    print("| Rows of 20 columns | To the first step, s | MiB | `read_csv` in a new process, s | MiB |")
    print("|---" * 5 + "|")
    random = np.random.default_rng(0)
    block = frame(random.normal(size=(100_000, 18)).round(5))
    block = block.assign(site=random.choice(["north", "south", "east"], len(block)), y=block["x0"] * block["x1"])
    header, *lines = block.to_csv(index=False, float_format="%.5f").splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (10_000, 1_000_000, 10_000_000):
            path = Path(folder, "table.csv")
            with path.open("w") as file:
                file.write(header)
                for _ in range(-(-rows // len(lines))):
                    file.writelines(lines[:rows])
            ours = _seconds_and_mebibytes(_FIRST_ITERATION, path, device)
            theirs = _seconds_and_mebibytes(_READ_CSV, path)
            print(f"| {rows:,} | {ours[0]:.2f} | {ours[1]:,.0f} | {theirs[0]:.2f} | {theirs[1]:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["small", "large", "loading"], help="small, large or loading")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--splits", type=int, default=20)
    options = parser.parse_args()
    if "small" in options.parts:
        accuracy(SETS, options.splits, options.device)
    if "large" in options.parts:
        accuracy(LARGE_SETS, min(options.splits, 3), options.device)
    if "loading" in options.parts:
        loading(options.device)


if __name__ == "__main__":
    main()
