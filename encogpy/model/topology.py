"""The shape of a network, and where each weight stands in Encog's flat vector."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import OptionError
from encogpy.model.activations import Activation

MAX_LAYERS = 10_000
MAX_WEIGHTS = 1 << 28


@dataclass(frozen=True)
class Layer:
    """The connections into one layer: a row for each of its neurons, and in each row the bias last."""

    inputs: int
    outputs: int
    activation: Activation
    offset: int

    @property
    def weight_count(self) -> int:
        return self.outputs * (self.inputs + 1)

    def matrix(self, weights: NDArray[Any]) -> NDArray[Any]:
        """Return this layer's part of a vector in weight order, as a view."""
        return weights[self.offset : self.offset + self.weight_count].reshape(self.outputs, self.inputs + 1)


@dataclass(frozen=True)
class Topology:
    """Layer sizes, input first, and the activation of each layer after the input."""

    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]

    def __post_init__(self) -> None:
        if len(self.sizes) > MAX_LAYERS:
            raise OptionError(f"A network has at most {MAX_LAYERS:,} layers, not {len(self.sizes):,}.")
        if self.weight_count > MAX_WEIGHTS:
            raise OptionError(f"A network has at most {MAX_WEIGHTS:,} weights, not {self.weight_count:,}.")

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes))

    @cached_property
    def weight_count(self) -> int:
        return sum(outputs * (inputs + 1) for inputs, outputs in pairwise(self.sizes))

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The layers in the order of the forward pass. Their weights lie in the opposite order."""
        layers = []
        offset = self.weight_count
        for (inputs, outputs), activation in zip(pairwise(self.sizes), self.activations, strict=True):
            offset -= outputs * (inputs + 1)
            layers.append(Layer(inputs, outputs, activation, offset))
        return tuple(layers)

    @property
    def operations_per_row(self) -> int:
        """Floating-point operations in the products of a forward and a backward pass."""
        return 6 * sum(a * b for a, b in pairwise(self.sizes)) - 2 * self.sizes[0] * self.sizes[1]

    def penalised(self) -> NDArray[np.bool_]:
        """For each weight, whether L1 and L2 apply to it: they spare the biases."""
        mask = np.ones(self.weight_count, dtype=np.bool_)
        for layer in self.layers:
            layer.matrix(mask)[:, -1] = False
        return mask
