"""The jobs that are timed."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

import encogpy as eg

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    """One step of training, on all rows or on a batch. A `lone` one is a call of its own."""

    name: str
    sizes: tuple[int, ...]
    rows: int
    precision: str = "float32"
    activation: str = "tanh"
    classifies: bool = False
    batch_size: int | None = None
    members: int = 1
    lone: bool = False
    method: str = "irprop+"
    # Of the peers, only JAX has it.
    dropout: float = 0.0
    # The bins of a piecewise-linear encoding of each input. The peers are handed its features.
    ramps: int = 0

    @cached_property
    def embedding(self) -> eg.Embedding | None:
        sample = np.random.default_rng(0).standard_normal((1000, self.sizes[0]))
        return eg.Embedding(sample, self.ramps, waves=0, gate=False) if self.ramps else None

    @property
    def widths(self) -> tuple[int, ...]:
        return self.sizes[0] * (1 + self.ramps), *self.sizes[1:]

    def features(self, x: Array) -> Array:
        if not self.embedding:
            return x
        return self.embedding.encode(x, self.embedding.parameters(np.empty(0))).features.astype(np.float32)

    @property
    def operations(self) -> int:
        products = [a * b for a, b in pairwise(self.widths)]
        return self.members * (self.batch_size or self.rows) * (6 * sum(products) - 2 * products[0])

    def network(self, seed: int = 0) -> eg.FlatNetwork:
        output = "softmax" if self.classifies else "linear"
        return eg.FlatNetwork(
            self.sizes, activation=self.activation, output=output, embedding=self.embedding, seed=seed
        )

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
    on_gpu = device != "cpu"
    adam = partial(Workload, activation="relu", method="adam")
    deep = (48, 256, 256, 256, 1)
    workloads = [
        adam("adam-small", (24, 64, 32, 1), 25_600, batch_size=256),
        adam("adam-deep", deep, 25_600, batch_size=256),
        adam("adam-deep-8", deep, 25_600 if on_gpu else 2560, batch_size=256, members=8),
        adam("adam-fashion", (784, 128, 10), 20_000, batch_size=200),
        Workload("lone-tiny", (21, 16, 3), 3600, lone=True),
        Workload("lone-wide", (100, 500, 500, 1), 2000 if on_gpu else 250, lone=True),
    ]
    many = [adam(f"adam-{count}", (48, 128, 128, 1), 25_600, batch_size=256, members=count) for count in (32, 128)]
    return workloads + many * on_gpu


def large_batches() -> list[Workload]:
    """The jobs that show what dropout costs on a GPU."""
    shapes = {"wide": ((512, 1024, 1024, 10), 4096), "mid": ((64, 64, 64, 64, 16), 65_536)}
    return [
        Workload(f"{name}, {precision}", sizes, 8 * rows, precision, "relu", batch_size=rows, method="adam")
        for name, (sizes, rows) in shapes.items()
        for precision in ("half", "float32")
    ]


def layers_of(net: eg.FlatNetwork, dtype: DTypeLike = np.float32) -> list[Array]:
    """The weights as the peers hold them: for each layer an inputs-by-outputs matrix, then the biases."""
    arrays = []
    for layer in net.topology.layers:
        matrix = layer.matrix(net.weights).astype(dtype)
        arrays += [np.ascontiguousarray(matrix[:, :-1].T), matrix[:, -1].copy()]
    return arrays


def in_weight_order(arrays: list[Array]) -> Array:
    matrices = [np.vstack(pair).T for pair in zip(arrays[::2], arrays[1::2], strict=True)]
    return np.concatenate([matrix.ravel() for matrix in reversed(matrices)]).astype(np.float64)
