"""Set `fit` beside CatBoost and LightGBM, all with their defaults, on a folder of tables.

Each CSV file has a column `target`, and a target of text is a classification. The first three quarters of its rows
train, and the last is scored, by RMSE or by log loss. --coverage shows instead how often 90% intervals cover it.

The tables that chose the recipes are summed up apart from the others.
"""

import argparse
import importlib.util
import json
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import encogpy as eg
from benchmarks.workloads import Array

# Takes the training table and the rows to predict. Probabilities are in the order of the sorted labels.
Contender = Callable[[pd.DataFrame, pd.DataFrame], Array]
_LEAST_PROBABILITY = 1e-7
_FAR_BEHIND = 1.15
# These tables, and no others, chose the recipes of "good" and "best".
_CHOOSING = (
    *("airfoil", "ames", "cells", "concrete", "diamonds", "heloc", "hpc_jobs", "letter", "phoneme"),
    *("polish_bankruptcy", "splice", "thyroid", "wine_white"),
)


def _classifies(table: pd.DataFrame) -> bool:
    return table["target"].dtype.kind not in "if"


def _labels_of(table: pd.DataFrame) -> list[str]:
    return [name for name, column in table.items() if column.dtype.kind not in "ifb" and name != "target"]


def ours(effort: str, device: str, train: pd.DataFrame, rows: pd.DataFrame) -> Array:
    task = "classification" if _classifies(train) else "regression"
    model = eg.fit(train, "target", task=task, effort=effort, device=device, verbose=False)
    outputs = model.predict(rows)
    return outputs[:, np.argsort(model.encoding.classes)] if _classifies(train) else outputs[:, 0]


def _fitted(kinds: tuple[Any, Any], train: pd.DataFrame, rows: pd.DataFrame, **options: Any) -> Array:
    model = kinds[_classifies(train)](**options).fit(train.drop(columns="target"), train["target"])
    return model.predict_proba(rows) if _classifies(train) else model.predict(rows)


def catboost(train: pd.DataFrame, rows: pd.DataFrame) -> Array:
    from catboost import CatBoostClassifier, CatBoostRegressor

    filled = (table.fillna(dict.fromkeys(_labels_of(train), "")) for table in (train, rows))
    options = {"cat_features": _labels_of(train), "verbose": False, "allow_writing_files": False}
    return _fitted((CatBoostRegressor, CatBoostClassifier), *filled, **options)


def lightgbm(train: pd.DataFrame, rows: pd.DataFrame) -> Array:
    from lightgbm import LGBMClassifier, LGBMRegressor

    types = {name: pd.CategoricalDtype(train[name].dropna().unique()) for name in _labels_of(train)}
    return _fitted((LGBMRegressor, LGBMClassifier), train.astype(types), rows.astype(types), verbose=-1)


def _tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    for path in sorted(folder.glob("*.csv*")):
        yield path.name.partition(".")[0], pd.read_csv(path, keep_default_na=False, na_values=[""])


def _parts(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    return table[: len(table) * 3 // 4], table[len(table) * 3 // 4 :]


def error_and_seconds(contender: Contender, table: pd.DataFrame) -> tuple[float, float]:
    train, test = _parts(table)
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        outputs = contender(train, test.drop(columns="target"))
    seconds = time.perf_counter() - started
    truth = test["target"].to_numpy()
    if not _classifies(table):
        return float(np.sqrt(np.mean((outputs - truth) ** 2))), seconds
    right = np.sum(outputs * (truth[:, None] == np.unique(train["target"])), axis=1)
    return float(-np.log(np.maximum(right, _LEAST_PROBABILITY)).mean()), seconds


def coverage(folder: Path, effort: str, device: str) -> None:
    print("| Table | Rows | Covered | Width over the best constant one |\n|---|---|---|---|")
    for name, table in _tables(folder):
        if _classifies(table):
            continue
        train, test = _parts(table)
        with warnings.catch_warnings(action="ignore"):
            model = eg.fit(train, "target", task="regression", effort=effort, device=device, verbose=False)
            low, high = model.predict_interval(test)
            errors = model.predict(test)[:, 0] - test["target"]
        covered = test["target"].between(low[:, 0], high[:, 0]).mean()
        constant = 2 * errors.abs().quantile(0.9)
        print(f"| {name} | {len(test):,} | {covered:.1%} | {np.mean(high - low) / constant:.2f} |", flush=True)


def summarise(results: dict[str, dict[str, tuple[float, float]]]) -> None:
    """Print each contender's errors over the first one's, and its seconds."""
    errors, seconds = (pd.DataFrame(results).T.map(itemgetter(part)) for part in (0, 1))
    ratios, has_chosen = errors.div(errors.iloc[:, 0], axis=0), errors.index.isin(_CHOOSING)
    print(f"\nErrors over {ratios.columns[0]}'s.\n")
    print(f"| Tables | Contender | Geometric mean | Median | Lower on | Over {_FAR_BEHIND} | Seconds |\n{'|---' * 7}|")
    groups = {"chose nothing": ~has_chosen, "chose the recipes": has_chosen, "all": has_chosen | ~has_chosen}
    for group, rows in groups.items():
        for contender, found in ratios[rows].items() if rows.any() else ():
            print(
                f"| {rows.sum()}, {group} | {contender} | {np.exp(np.log(found).mean()):.3f} | {found.median():.3f} | "
                f"{(found < 1).sum()} | {(found > _FAR_BEHIND).sum()} | {seconds[contender][rows].sum():.0f} |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--efforts", nargs="*", default=["good"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--json", type=Path, help="also write each error and time here")
    parser.add_argument("--coverage", action="store_true", help="check the intervals of the last effort")
    options = parser.parse_args()
    if options.coverage:
        coverage(options.folder, options.efforts[-1], options.device)
        return
    peers = [] if options.alone else [peer for peer in (catboost, lightgbm) if importlib.util.find_spec(peer.__name__)]
    contenders = {peer.__name__: peer for peer in peers} | {
        effort: partial(ours, effort, options.device) for effort in options.efforts
    }

    print(f"Errors, and seconds in brackets.\n\n| Table | {' | '.join(contenders)} |\n|---|{'---|' * len(contenders)}")
    results = {}
    for name, table in _tables(options.folder):
        results[name] = {label: error_and_seconds(contender, table) for label, contender in contenders.items()}
        cells = (f"{error:.5g} ({seconds:.1f})" for error, seconds in results[name].values())
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    summarise(results)
    if options.json:
        options.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
