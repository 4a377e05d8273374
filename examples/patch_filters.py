"""Learn filters from Fashion-MNIST without labels, and train the same network on their features and on the pixels.

It needs matplotlib. The stopping point is chosen on held-out training images.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from fashion_mnist import HELD_OUT, accuracy, add_folder, read_all
from matplotlib import image

import encogpy as eg
from encogpy.cluster import PatchKMeans


def accuracy_on(x: np.ndarray, y: np.ndarray, test_x: np.ndarray, test_y: np.ndarray, device: str) -> float:
    mean = x[HELD_OUT:].mean(axis=0)
    scale = x[HELD_OUT:].std()
    x, net = (x - mean) / scale, eg.FlatNetwork([x.shape[1], 256, 10], activation="relu", output="softmax", seed=0)
    train, validation = eg.Dataset(x[HELD_OUT:], y[HELD_OUT:]), eg.Dataset(x[:HELD_OUT], y[:HELD_OUT])
    for rate in (1e-3, 1e-4):
        with eg.Trainer(net, train, device=device, method=eg.Adam(rate), batch_size=200, seed=0, l2=1e-4) as trainer:
            trainer.fit(iterations=30, validation=validation, patience=3)
    return accuracy(net, eg.Dataset((test_x - mean) / scale, test_y))


def save_picture(filters: np.ndarray, path: Path) -> None:
    framed = np.pad(filters, ((0, 0), (1, 1), (1, 1)), constant_values=filters.max())
    sheet = np.vstack([np.hstack(row) for row in framed.reshape(-1, 16, *framed.shape[1:])])
    image.imsave(path, sheet.repeat(6, axis=0).repeat(6, axis=1), cmap="gray")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_folder(parser)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    x, y, test_x, test_y = read_all(parser, options.folder)

    started = time.perf_counter()
    model = PatchKMeans(64, 5, pool_shape=8, pool_stride=4, init="patches", random_state=0, device=options.device)
    model.fit(x[HELD_OUT:].reshape(-1, 28, 28))
    features, test_features = (model.transform(images.reshape(-1, 28, 28)) for images in (x, test_x))
    print(
        f"{features.shape[1]:,} features from 64 filters in {time.perf_counter() - started:.1f} s. Wrote filters.png."
    )
    save_picture(model.filters_, Path("filters.png"))

    print(f"Test accuracy on pixels: {accuracy_on(x, y, test_x, test_y, options.device):.2%}")
    print(f"Test accuracy on features: {accuracy_on(features, y, test_features, test_y, options.device):.2%}")


if __name__ == "__main__":
    main()
