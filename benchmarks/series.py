"""Set `fit_forecaster` beside statsmodels' ETS on a folder of series, or with no folder time it on many series.

Each CSV file has a column of times and one of values. The first four fifths are fitted. Twelve origins, spread evenly
over the rest, are then forecast from all the rows before them, with no new fit: 12 months, or 7 steps of anything else.
"""

import argparse
import time
import tracemalloc
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import encogpy as eg
from benchmarks.workloads import Array


def ets(values: Array, fitted: int, origins: Array, season: int) -> Array:
    """Its form is chosen by AICc."""
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    kinds = ("add", "mul") if values.min() > 0 else ("add",)
    trends = ((None, False), ("add", False), ("add", True))
    forms = [
        {"error": error, "trend": trend, "damped_trend": damped, "seasonal": seasonal, "seasonal_periods": season}
        for error, (trend, damped), seasonal in product(kinds, trends, (None, *kinds))
    ]
    results = [(ETSModel(pd.Series(values[:fitted]), **form).fit(disp=False), form) for form in forms]
    best, form = min(results, key=lambda result: result[0].aicc)
    return np.array([ETSModel(pd.Series(values[:end]), **form).smooth(best.params).forecast(season) for end in origins])


def compare(folder: Path) -> None:
    print("| Series | Last value | Last season | ETS | encogpy | Over ETS | Covered | Seconds |\n|---|" + "---|" * 7)
    ratios, covered = [], []
    for path in sorted(folder.glob("*.csv")):
        table = pd.read_csv(path)
        target = table.columns[1]
        values = table.iloc[:, 1].to_numpy(float)
        fitted = len(table) * 4 // 5
        season = 12 if len(table.iloc[0, 0]) == len("2024-12") else 7
        origins = np.unique(np.linspace(fitted, len(table) - season, 12).astype(int))
        truth = values[origins[:, None] + np.arange(season)]
        started = time.perf_counter()
        forecaster = eg.fit_forecaster(table[:fitted], target, season, verbose=False)
        seconds = time.perf_counter() - started
        ours, low, high = np.stack([forecaster.forecast(table[:end], interval=0.9).iloc[:, 1:].T for end in origins], 1)
        peers = (
            values[origins - 1, None],
            values[origins[:, None] + np.arange(-season, 0)],
            ets(values, fitted, origins, season),
        )
        errors = [np.sqrt(np.mean((forecast - truth) ** 2)) for forecast in (*peers, ours)]
        ratios.append(errors[-1] / errors[-2])
        covered.append(((low <= truth) & (truth <= high)).ravel())
        cells = " | ".join(f"{error:.4g}" for error in errors)
        print(f"| {path.stem} | {cells} | {ratios[-1]:.3f} | {covered[-1].mean():.0%} | {seconds:.1f} |", flush=True)
    print(f"| all | | | | | {np.exp(np.mean(np.log(ratios))):.3f} | {np.concatenate(covered).mean():.1%} | |")


def shops(count: int, steps: int = 200) -> pd.DataFrame:
    random = np.random.default_rng(0)
    promotion = random.random((count, steps)) < 0.1
    week = np.sin(np.arange(steps) * 2 * np.pi / 7 + 6 * random.random((count, 1)))
    logarithms = (
        random.normal(4, 1, (count, 1)) + np.cumsum(random.normal(0, 0.02, (count, steps)), axis=1) + 0.2 * week
    )
    sales = np.exp(logarithms + 0.4 * promotion + random.normal(0, 0.05, (count, steps)))
    days = np.tile(pd.date_range("2024-01-01", periods=steps), count)
    return pd.DataFrame(
        {"shop": np.arange(count).repeat(steps), "day": days, "promotion": promotion.ravel(), "sales": sales.ravel()}
    )


def scale() -> None:
    print("| Series of 200 steps | Seconds | Peak MiB on the host | RMSE over the last season's |\n|---|---|---|---|")
    for count in (250, 1000, 4000):
        table = shops(count)
        options = {"horizon": 7, "known": "promotion", "series": "shop", "verbose": False}
        tracemalloc.start()
        eg.fit_forecaster(table, "sales", **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        started = time.perf_counter()
        scores = eg.fit_forecaster(table, "sales", **options).scores
        seconds = time.perf_counter() - started
        gain = scores["rmse"] / scores["last_season_rmse"]
        print(f"| {count:,} | {seconds:.1f} | {peak / 2**20:.0f} | {gain:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    with warnings.catch_warnings(action="ignore"):
        compare(folder) if (folder := parser.parse_args().folder) else scale()
