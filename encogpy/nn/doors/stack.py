"""A network that is put together from another library's linear layers and activations, in their order."""

import numpy as np
from numpy.typing import ArrayLike

from encogpy.nn.activations import Activation, ActivationLike, as_activation, formula_of, needs_row
from encogpy.nn.network import FlatNetwork
from encogpy.support.arrays import Floats

_LINEAR = Activation("linear")


class NotAStack(Exception):
    """Why a layer has no place in a stack of dense layers. It completes the sentence "The layer ..."."""


class StackBuilder:
    def __init__(self) -> None:
        self._layers: list[tuple[Floats, Floats]] = []
        self._activations: list[Activation] = []

    @property
    def width(self) -> int | None:
        """That of the last layer so far."""
        return len(self._layers[-1][0]) if self._layers else None

    def add_linear(self, weights: ArrayLike, biases: ArrayLike = 0) -> None:
        """`weights` are outputs by inputs."""
        matrix = np.array(weights, np.float64)
        if matrix.ndim != 2 or not matrix.size:
            raise NotAStack(f"has weights of the shape {matrix.shape}, which is no matrix")
        if self.width not in (None, matrix.shape[1]):
            raise NotAStack(f"takes {matrix.shape[1]} inputs, and the layer before has {self.width} outputs")
        self._layers.append((matrix, np.zeros(len(matrix))))
        self._activations.append(_LINEAR)
        self.add_biases(biases)

    def add_biases(self, biases: ArrayLike) -> None:
        values = np.asarray(biases, np.float64)
        if not self._layers or self._activations[-1] != _LINEAR:
            raise NotAStack("adds a vector that is no linear layer's bias")
        if values.shape not in ((), (1,), (self.width,), (1, self.width)):
            raise NotAStack(f"has biases of the shape {values.shape} for {self.width} outputs")
        self._layers[-1][1][:] += values.ravel()

    def add_activation(self, activation: ActivationLike) -> None:
        """Two in a row become one."""
        if (second := as_activation(activation)) == _LINEAR:
            return
        if not self._layers:
            raise NotAStack("stands before the first linear layer")
        first = self._activations[-1]
        if first != _LINEAR and (needs_row(first) or needs_row(second)):
            raise NotAStack("joins a softmax with another activation")
        inner, outer = formula_of(first).value, formula_of(second).value
        self._activations[-1] = (
            second
            if first == _LINEAR
            else as_activation(lambda z: outer(inner(z, *first.parameters), *second.parameters))
        )

    def network(self) -> FlatNetwork:
        sizes = [self._layers[0][0].shape[1], *(len(weights) for weights, _ in self._layers)]
        weights = np.concatenate([np.column_stack(layer).ravel() for layer in reversed(self._layers)])
        return FlatNetwork(sizes, activation=self._activations[:-1], output=self._activations[-1], weights=weights)
