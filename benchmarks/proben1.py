"""Reproduce tables 10 and 11 of Prechelt's Proben1 report (1994), with 60 networks on each set at once.

The sets are not part of this project: give the folder that holds the .dt files.
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

import encogpy as eg
from encogpy.formats.encog_fann.legacy_data import PROBEN_PARTS, proben_header
from encogpy.formats.encog_fann.text import lines_of

RUNS = 60
# The hidden layers, and the published mean and deviation of the squared error and of the misclassified, in percent.
PUBLISHED = {
    "diabetes1": ((32,), (16.99, 0.91), (24.10, 1.91)),
    "gene1": ((4, 2), (8.66, 1.28), (16.67, 3.75)),
    "thyroid1": ((16, 8), (1.28, 0.12), (2.38, 0.35)),
    "soybean2": ((32,), (0.79, 0.22), (5.14, 1.05)),
    "building2": ((16, 8), (0.28, 0.20), None),
}


def read(path: Path) -> list[eg.Dataset]:
    """Return the training, validation and test rows."""
    data = eg.load_data(path)
    header = proben_header(lines_of(path))
    ends = np.cumsum([0, *(header[part] for part in PROBEN_PARTS)])
    return [data.take(slice(*pair)) for pair in pairwise(ends)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()

    print("| Set | Squared error % | Published | Misclassified % | Published | Seconds |\n|---|---|---|---|---|---|")
    total, worse = 0.0, []
    for name, (hidden, *published) in PUBLISHED.items():
        training, validation, test = read(options.folder / f"{name}.dt")
        nets = [eg.FlatNetwork([test.x.shape[1], *hidden, test.y.shape[1]], seed=seed) for seed in range(RUNS)]
        started = time.perf_counter()
        eg.EnsembleTrainer(nets, training, device=options.device).fit(3000, validation=validation, patience=200)
        seconds = time.perf_counter() - started
        total += seconds

        outputs = np.array([net.predict(test.x) for net in nets])
        errors = ((outputs - test.y) ** 2).mean(axis=(1, 2)), (outputs.argmax(2) != test.y.argmax(1)).mean(axis=1)
        cells = []
        for error, figures in zip(errors, published, strict=True):
            pairs = ((100 * error.mean(), 100 * error.std()), figures) if figures else ()
            cells += [f"{mean:.2f} ± {deviation:.2f}" for mean, deviation in pairs] or ["", ""]
            if figures and 100 * error.mean() > sum(figures):
                worse.append(name)
        print(f"| {name} | {' | '.join(cells)} | {seconds:.1f} |", flush=True)
    print(f"\n{total:.1f} s in all. Past the published mean plus one deviation: {', '.join(worse) or 'none'}.")


if __name__ == "__main__":
    main()
