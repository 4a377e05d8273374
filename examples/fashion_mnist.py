"""Classify Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017).

The stopping point is chosen on 5,000 training images that are held out. The test set is used once.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np

import encogpy as eg

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
HELD_OUT = 5000


def read(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    def unpacked(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    images = unpacked(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28 * 28)
    return images / np.float32(255), unpacked(f"{part}-labels-idx1-ubyte.gz", 8)


def add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=DEBIAN_FOLDER, help="with the four .gz files")


def read_all(parser: argparse.ArgumentParser, folder: Path) -> tuple[np.ndarray, ...]:
    try:
        return *read(folder, "train"), *read(folder, "t10k")
    except OSError as error:
        parser.error(f"{error}. Name the data's folder, or run `sudo apt-get install dataset-fashion-mnist`.")


def accuracy(net: eg.FlatNetwork, data: eg.Dataset) -> float:
    return float(np.mean(net.predict_labels(data.x) == data.y))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder(parser)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    x, y, test_x, test_y = read_all(parser, options.folder)
    mean = x[HELD_OUT:].mean(axis=0)
    train = eg.Dataset(x[HELD_OUT:] - mean, y[HELD_OUT:])
    validation = eg.Dataset(x[:HELD_OUT] - mean, y[:HELD_OUT])

    started = time.perf_counter()
    net = eg.FlatNetwork([784, 256, 128, 100, 10], activation="relu", output="softmax", seed=options.seed)
    for rate in (1e-3, 1e-4):
        trainer = eg.Trainer(
            net,
            train,
            device=options.device,
            precision=options.precision,
            method=eg.Adam(rate),
            batch_size=200,
            seed=options.seed,
            l2=1e-4,
        )
        result = trainer.fit(iterations=30, validation=validation, patience=3)
        print(f"Learning rate {rate:g}: {result.iterations} epochs, validation loss {result.validation_loss:.4f}")
    print(f"Trained in {time.perf_counter() - started:.1f} s on {trainer.device}, in {trainer.precision}.")
    print(f"Validation accuracy: {accuracy(net, validation):.2%}")
    print(f"Test accuracy: {accuracy(net, eg.Dataset(test_x - mean, test_y)):.2%}")


if __name__ == "__main__":
    main()
