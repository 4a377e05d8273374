"""The jobs that are timed."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import encogpy as eg

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    """One full-batch iRPROP+ iteration, or with a `batch_size` one Adam step. A `lone` one is a call of its own."""

    name: str
    sizes: tuple[int, ...]
    rows: int
    precision: str = "float32"
    activation: str = "tanh"
    classifies: bool = False
    batch_size: int | None = None
    members: int = 1
    lone: bool = False
    # Of the peers, only JAX has it.
    dropout: float = 0.0

    @property
    def operations(self) -> int:
        products = [a * b for a, b in pairwise(self.sizes)]
        return self.members * (self.batch_size or self.rows) * (6 * sum(products) - 2 * products[0])

    def network(self, seed: int = 0) -> eg.FlatNetwork:
        output = "softmax" if self.classifies else "linear"
        return eg.FlatNetwork(self.sizes, activation=self.activation, output=output, seed=seed)

    def networks(self) -> list[eg.FlatNetwork]:
        """The last is `network()`, whose gradient is the one that is checked."""
        return [self.network(seed) for seed in reversed(range(self.members))]

    def data(self) -> tuple[Array, Array]:
        random = np.random.default_rng(0)
        x = random.standard_normal((self.rows, self.sizes[0]), dtype=np.float32)
        scores = x @ random.standard_normal((self.sizes[0], self.sizes[-1]), dtype=np.float32)
        if self.classifies:
            return x, np.eye(self.sizes[-1], dtype=np.float32)[scores.argmax(axis=1)]
        return x, np.sin(scores / np.float32(np.sqrt(self.sizes[0])))


def standard(device: str) -> list[Workload]:
    on_gpu = device != "cpu"
    shapes = {
        "tiny": ((21, 16, 3), 3600),
        "small": ((32, 32, 32, 1), 2**20 if on_gpu else 2**17),
        "mid": ((64, 64, 64, 64, 16), 2**20 if on_gpu else 2**17),
        "fashion": ((784, 128, 10), 60_000),
        "wide": ((512, 1024, 1024, 10), 65_536 if on_gpu else 4096),
    }
    workloads = [Workload(name, *shape) for name, shape in shapes.items()]
    workloads.append(Workload("ensemble", *shapes["tiny"], members=1024 if on_gpu else 64))
    if on_gpu:
        workloads += [Workload(f"half-{name}", *shapes[name], "half") for name in list(shapes)[1:]]
    return workloads


def calls(device: str) -> list[Workload]:
    deep = (48, 256, 256, 256, 1)
    return [
        Workload("adam-small", (24, 64, 32, 1), 25_600, activation="relu", batch_size=256),
        Workload("adam-deep", deep, 25_600, activation="relu", batch_size=256),
        Workload(
            "adam-deep-8", deep, 2560 if device == "cpu" else 25_600, activation="relu", batch_size=256, members=8
        ),
        Workload("adam-fashion", (784, 128, 10), 20_000, activation="relu", batch_size=200),
        Workload("lone-tiny", (21, 16, 3), 3600, lone=True),
        Workload("lone-wide", (100, 500, 500, 1), 250 if device == "cpu" else 2000, lone=True),
    ]


def layers_of(net: eg.FlatNetwork) -> list[Array]:
    """The weights as the peers hold them: for each layer an inputs-by-outputs matrix, then the biases."""
    arrays = []
    for (inputs, outputs), start in zip(pairwise(net.sizes), net.weight_index[-2::-1], strict=True):
        matrix = net.weights[start : start + outputs * (inputs + 1)].reshape(outputs, -1).astype(np.float32)
        arrays += [np.ascontiguousarray(matrix[:, :-1].T), matrix[:, -1].copy()]
    return arrays


def in_weight_order(arrays: list[Array]) -> Array:
    matrices = [np.vstack(pair).T for pair in zip(arrays[::2], arrays[1::2], strict=True)]
    return np.concatenate([matrix.ravel() for matrix in reversed(matrices)]).astype(np.float64)
