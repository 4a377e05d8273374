"""Look for the minimum of Hartmann's function of three inputs: 20 random runs, and then three batches of 10.

The peer is scikit-learn's Gaussian process, with expected improvement and the same way of filling a batch.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

import encogpy as eg

_DEPTHS = np.array([1, 1.2, 3, 3.2])
_STEEPNESS = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
_CENTRES = 1e-4 * np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]])
_MINIMUM = -3.86278


def hartmann(x: np.ndarray) -> np.ndarray:
    return -np.exp(-np.sum(_STEEPNESS * (x[:, None] - _CENTRES) ** 2, axis=2)) @ _DEPTHS


def _by_encogpy(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    model = eg.fit(pd.DataFrame(x, columns=list("abc")).assign(y=hartmann(x)), "y", verbose=False)
    return model.suggest(dict.fromkeys("abc", (0, 1)), n=10).to_numpy()


def _by_scikit_learn(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    y, kernel = hartmann(x), ConstantKernel() * Matern(np.ones(3), (0.01, 100), nu=2.5)
    process = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True, n_restarts_optimizer=3, random_state=0)
    process.fit(x, y).set_params(kernel=process.kernel_, optimizer=None)
    candidates = random.random((20_000, 3))
    for _ in range(10):
        mean, deviation = process.fit(x, y).predict(candidates, return_std=True)
        z = (y.min() - mean) / np.maximum(deviation, 1e-12)
        choice = np.argmax(deviation * (z * norm.cdf(z) + norm.pdf(z)))
        x, y = np.vstack([x, candidates[choice]]), np.append(y, mean[choice])
    return x[-10:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 140), metavar=("FIRST", "END"))
    seeds = range(*parser.parse_args().seeds)
    warnings.simplefilter("ignore")
    print("| Runs chosen by | Median regret | Worst | Seconds a batch |\n|---|---|---|---|")
    contenders = {
        "`suggest`, after a default `fit`": _by_encogpy,
        "scikit-learn's Gaussian process": _by_scikit_learn,
        "chance": lambda x, random: random.random((10, 3)),
    }
    for name, choose in contenders.items():
        regrets, started = [], time.perf_counter()
        for seed in seeds:
            random = np.random.default_rng(seed)
            x = random.random((20, 3))
            for _ in range(3):
                x = np.vstack([x, choose(x, random)])
            regrets.append(hartmann(x).min() - _MINIMUM)
        seconds = (time.perf_counter() - started) / len(seeds) / 3
        print(f"| {name} | {np.median(regrets):.4f} | {max(regrets):.4f} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
