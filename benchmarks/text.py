"""Score and time a default fit on a table with free text, beside LightGBM with TF-IDF. With no table, time some sizes.

The first three quarters of the rows train, and the last is scored.
"""

import argparse
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import encogpy as eg

_PEER_COLUMNS = 300
_ROWS = (12_500, 25_000, 50_000, 100_000)


def _by_lightgbm(table: pd.DataFrame, target: str, text: str, count: int, objective: str) -> np.ndarray:
    from lightgbm import LGBMModel
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts, others = table[text].fillna(""), table.drop(columns=[target, text])
    words = TfidfVectorizer(max_features=_PEER_COLUMNS, ngram_range=(1, 2)).fit(texts[:count]).transform(texts)
    others = others.astype({name: "category" for name in others if others[name].dtype.kind == "O"})
    x = others.join(pd.DataFrame(words.toarray(), table.index).add_prefix("word"))
    return LGBMModel(objective=objective, verbose=-1).fit(x[:count], table[target][:count]).predict(x[count:])


def score_table(table: pd.DataFrame, target: str, text: str) -> None:
    from sklearn.metrics import average_precision_score, log_loss, mean_absolute_error, root_mean_squared_error

    count, is_class = len(table) * 3 // 4, table[target].nunique() == 2
    measures = (average_precision_score, log_loss) if is_class else (root_mean_squared_error, mean_absolute_error)

    def ours(**options: str) -> np.ndarray:
        return eg.fit(table[:count], target, verbose=False, **options).predict(table[count:])[:, -1]

    objectives = ["binary"] if is_class else ["regression", *["tweedie"] * bool(table[target].min() >= 0)]
    contenders = {"encogpy": ours}
    if len(table.columns) > 2:
        contenders["encogpy without the text"] = lambda: ours(ignore=text)
    contenders |= {
        f"LightGBM, {name}": lambda name=name: _by_lightgbm(table, target, text, count, name) for name in objectives
    }
    eg.fit(table[:300], target, verbose=False)  # It compiles the kernels.
    print(f"| | {' | '.join(measure.__name__ for measure in measures)} | Seconds |\n" + "|---" * 4 + "|")
    for name, predict in contenders.items():
        started, predicted = time.perf_counter(), predict()
        seconds = time.perf_counter() - started
        scores = " | ".join(f"{measure(table[target][count:], predicted):.4g}" for measure in measures)
        print(f"| {name} | {scores} | {seconds:.1f} |", flush=True)


def measure_fit(rows: int) -> None:
    """Texts of 50 words out of 50,000, whose frequencies follow Zipf's law."""
    random, size = np.random.default_rng(0), 50_000
    words = np.array(
        ["".join(letters) for letters in random.choice(list("abcdefghijklmnopqrstuvwxyz"), (size, 7))], object
    )
    chances = 1 / np.arange(1, size + 1)
    codes = random.choice(size, (rows, 50), p=chances / chances.sum())
    y = random.normal(size=size)[codes].sum(axis=1)
    table = pd.DataFrame({"text": [" ".join(words[row]) for row in codes], "y": y})
    started = time.perf_counter()
    scores = eg.fit(table, "y", verbose=False).scores
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10
    print(f"| {rows:,} | {time.perf_counter() - started:.0f} | {peak:,} | {scores['r2']:.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", nargs=3, metavar=("CSV", "TARGET", "TEXT"), help="a target of classes is 0 or 1")
    parser.add_argument("--rows", type=int, help="measure one size, in this process")
    options = parser.parse_args()
    warnings.simplefilter("ignore", eg.EncogWarning)
    if options.table:
        score_table(pd.read_csv(options.table[0]), *options.table[1:])
    elif options.rows:
        measure_fit(options.rows)
    else:
        print("| Rows | Seconds | Peak MiB | R² |\n" + "|---" * 4 + "|", flush=True)
        for rows in _ROWS:
            subprocess.run([sys.executable, "-m", "benchmarks.text", "--rows", str(rows)], check=True)


if __name__ == "__main__":
    main()
