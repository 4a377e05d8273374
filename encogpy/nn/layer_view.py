"""One layer of a network, as users read and edit it."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError
from encogpy.nn.activations import Activation
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats, all_finite, as_numbers
from encogpy.support.attributes import Guarded


class LayerView(Guarded):
    """Its arrays are views of the vector that `all_weights` lends. Edit them in place, or assign to them."""

    def __init__(self, topology: Topology, index: int, all_weights: Callable[[], Floats]) -> None:
        self._layer, self._all_weights = topology.layers[index], all_weights
        self._sources = self._layer.columns - 1 if topology.wiring.shortcut else self._layer.inputs
        self._bias = topology.bias_of(self._layer)

    def __repr__(self) -> str:
        return f"<Layer: {self._sources} to {self._layer.outputs}, {self.activation}>"

    def _advice_on(self, name: str) -> str:
        return "A layer's weights and biases can be set. For other layers, make a new FlatNetwork."

    @property
    def activation(self) -> Activation:
        """What is applied to the weighted sums."""
        return self._layer.activation

    @property
    def weights(self) -> Floats:
        """Outputs by inputs."""
        return self._layer.matrix(self._all_weights())[:, : self._sources]

    @weights.setter
    def weights(self, values: ArrayLike) -> None:
        _assign(self.weights, values, "weights")

    @property
    def biases(self) -> Floats:
        """One for each output. An Encog layer with no bias has none."""
        return self._layer.matrix(self._all_weights())[:, self._bias[0]] if self._bias else np.empty(0)

    @biases.setter
    def biases(self, values: ArrayLike) -> None:
        _assign(self.biases, values, "biases")


def _assign(view: Floats, values: ArrayLike, name: str) -> None:
    array = as_numbers(values, name)
    if array.shape not in ((), view.shape):
        order = ", outputs by inputs" if view.ndim == 2 else ""
        raise DataError(f"This layer's {name} have the shape {view.shape}{order}, not {array.shape}.")
    if not all_finite(array):
        raise DataError(f"A layer's {name} must be finite.")
    view[...] = array
