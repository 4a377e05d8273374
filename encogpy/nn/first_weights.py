"""The weights that a network starts from, which suit each layer's activation."""

import math

import numpy as np

from encogpy.nn.activations import Activation, is_rectifier
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats

# These take steepness · sum, so their weights start smaller by that factor.
_STEEP = ("gaussian", "elliott", "elliott_symmetric")


def draw_layers(topology: Topology, weights: Floats, random: np.random.Generator) -> None:
    """Fill in the layers' part of a vector of zeros."""
    for index, layer in enumerate(topology.layers):
        shape = (layer.outputs, layer.columns - 1)
        matrix = layer.matrix(weights)
        if limit := siren_limit(topology, index):
            drawn = random.uniform(-limit, limit, shape)
            if _frequency(layer.activation):
                # Without phases, a network of sines would start as an odd function.
                matrix[:, layer.inputs] = random.uniform(-1, 1, layer.outputs) / math.sqrt(shape[1])
        elif is_rectifier(layer.activation):
            drawn = random.normal(0, math.sqrt(2 / shape[1]), shape)
        else:
            steepness = max(1, *layer.activation.parameters) if layer.activation.name in _STEEP else 1
            limit = math.sqrt(6 / sum(shape)) / steepness
            drawn = random.uniform(-limit, limit, shape)
        # The bias lies between the neurons and any context.
        matrix[:, : layer.inputs], matrix[:, layer.inputs + 1 :] = np.hsplit(drawn, [layer.inputs])


def siren_limit(topology: Topology, index: int) -> float | None:
    """The bound of a layer's uniform weights if it has sines, or is the output layer after sines.

    The first layer's sums spread with its frequency, which so sets the finest detail. In later layers the frequency
    is divided out. Sitzmann, Martel, Bergman, Lindell and Wetzstein (2020).
    """
    layers = topology.layers
    if len(layers) == 1:
        return None  # The scheme keeps the spread from layer to layer, and says nothing of a lone one.
    inputs = layers[index].columns - 1
    frequency = _frequency(layers[index].activation)
    if frequency:
        return math.sqrt(6 / inputs) / frequency if index else 1 / inputs
    if index == len(layers) - 1 and (before := _frequency(layers[index - 1].activation)):
        return math.sqrt(6 / inputs) / max(1, before)
    return None


def highest_frequency(topology: Topology) -> float:
    """Of the network's sines, or 0 if it has none."""
    return max(map(_frequency, topology.activations))


def _frequency(activation: Activation) -> float:
    return activation.parameters[0] if activation.name == "sin" else 0.0
