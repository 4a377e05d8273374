"""What `fit` costs by default: with an empty cache of kernels, and as the rows grow."""

import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import encogpy as eg


def tables() -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(0)

    def numbers(rows: int, columns: int) -> pd.DataFrame:
        return pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")

    first, second, third = numbers(1000, 5), numbers(700, 11), numbers(1500, 3)
    return {
        "a regression": first.assign(y=first.sum(axis=1)),
        "then one of another shape": second.assign(site=random.choice(list("abc"), 700), y=second["x0"]),
        "then a classification": third.assign(y=np.array(list("abc"))[third.to_numpy().argmax(axis=1)]),
    }


def command_seconds(folder: str) -> float:
    command = [sys.executable, *shlex.split("-m encogpy fit table.csv --target y -o model.h5")]
    caches = dict.fromkeys(("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | caches, check=True, capture_output=True)
    return time.perf_counter() - started


def seconds_and_memory(rows: int) -> tuple[float, float]:
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 20))).add_prefix("x")
    table["y"] = np.sin(table["x0"]) * table["x1"] + table["x2"]
    started = time.perf_counter()
    eg.fit(table, "y", verbose=False)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    print("| Table | First fit, s | Again, s | Difference |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables().items():
            table.to_csv(Path(folder, "table.csv"), index=False)
            first, again = command_seconds(folder), command_seconds(folder)
            print(f"| {name} | {first:.1f} | {again:.1f} | {first - again:.1f} |", flush=True)
    print("\n| Rows of 20 columns | Seconds | Peak MiB |\n|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for rows in (20_000, 200_000, 2_000_000):
            seconds, memory = pool.submit(seconds_and_memory, rows).result()
            print(f"| {rows:,} | {seconds:.1f} | {memory:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
