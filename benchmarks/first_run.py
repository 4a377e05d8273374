"""Time `encogpy fit --effort good` with an empty cache of kernels, beside the same fit with a warm one."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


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


def seconds(folder: str) -> float:
    command = [
        sys.executable,
        *["-m", "encogpy", "fit", "table.csv", "--target", "y", "--effort", "good", "-o", "model.h5"],
    ]
    caches = dict.fromkeys(("XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"), folder)
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | caches, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    print("| Table | First fit, s | Again, s | Difference |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables().items():
            table.to_csv(Path(folder, "table.csv"), index=False)
            first, again = seconds(folder), seconds(folder)
            print(f"| {name} | {first:.1f} | {again:.1f} | {first - again:.1f} |", flush=True)


if __name__ == "__main__":
    main()
