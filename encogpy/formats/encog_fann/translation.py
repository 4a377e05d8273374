"""Rewriting a network, with the same outputs, in the activations and units that Encog or FANN can hold.

Their functions differ from each other's and from ours mostly by a factor on the sum, which the weights can take up.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from encogpy.errors import warn
from encogpy.nn.activations import Activation, activate, for_layer, neurons_of
from encogpy.nn.bundle import networks_of
from encogpy.nn.encog.legacy_formulas import FANN, FANN_CLIP
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.mixture import Mixture
from encogpy.nn.network import FlatNetwork
from encogpy.nn.topology import Layer, Topology
from encogpy.support.arrays import Floats
from encogpy.support.faults import Unwritable
from encogpy.support.spelling import option
from encogpy.tables.columns.column import NUMBER
from encogpy.tables.encoding import Encoding
from encogpy.tables.table import shown

# FANN's clip counts as out of reach if no inputs up to this size, after any scaling, can drive a sum to it.
_LARGEST_INPUT = 1e6
# Past this, a function that levels off is constant to the last bit, and no clip can change it.
_LEVEL_FROM = 20.0


class _Shape(NamedTuple):
    """FANN's function, at a steepness of 1, equals ours at `fann_gain` times the sum."""

    ours: Activation
    fann: str
    levels_off: bool
    fann_gain: float = 1.0


_SHAPES = (
    _Shape(Activation("linear"), "fann_linear", levels_off=False),
    _Shape(Activation("sigmoid"), "fann_sigmoid", levels_off=True, fann_gain=2.0),
    _Shape(Activation("tanh"), "fann_sigmoid_symmetric", levels_off=True),
    _Shape(Activation("relu"), "fann_linear_piece_rect", levels_off=False),
    _Shape(Activation("leaky_relu", slope=0.01), "fann_linear_piece_rect_leaky", levels_off=False),
    _Shape(Activation("sin"), "fann_sin_symmetric", levels_off=False),
    _Shape(Activation("gaussian"), "fann_gaussian", levels_off=True),
    _Shape(Activation("elliott"), "fann_elliot", levels_off=False),
    _Shape(Activation("elliott_symmetric"), "fann_elliot_symmetric", levels_off=False),
    _Shape(Activation("encog_clipped_linear"), "fann_linear_piece_symmetric", levels_off=True),
    _Shape(Activation("encog_ramp"), "fann_linear_piece", levels_off=True),
    _Shape(Activation("encog_step"), "fann_threshold", levels_off=True),
    _Shape(Activation("encog_step", low=-1), "fann_threshold_symmetric", levels_off=True),
)
_BY_OURS = {shape.ours: shape for shape in _SHAPES}
_BY_FANN = {shape.fann: shape for shape in _SHAPES}
_STEEPENED = {"encog_steepened_sigmoid": ("sigmoid", 4.9), "encog_bipolar_steepened_sigmoid": ("tanh", 2.45)}
_WITH_A_GAIN = ("sin", "gaussian", "elliott", "elliott_symmetric")
# Encog's have a gain built in.
ENCOG_SIN, ENCOG_GAUSSIAN = Activation("sin", frequency=2), Activation("gaussian", steepness=2.5)


def _shape_and_gain(activation: Activation) -> tuple[_Shape | None, float]:
    name = activation.name
    if name in _BY_FANN:
        return _BY_FANN[name], _BY_FANN[name].fann_gain * activation.parameters[0]
    if name in _STEEPENED:
        return _BY_OURS[Activation(_STEEPENED[name][0])], _STEEPENED[name][1]
    if name in _WITH_A_GAIN:
        return _BY_OURS[Activation(name)], activation.parameters[0]
    return _BY_OURS.get(activation), 1.0


def lone_network(model: Model, library: str) -> FlatNetwork:
    """The model's only network. `library` names the format in a refusal."""
    members = members_of(model)
    has_encoder = any(member.embedding for member in members)
    fit_plainly = f"For one plain network, fit with {option('effort', 'quick')} and {option('ensemble', 1)}"
    if isinstance(networks_of(model), Mixture):
        way_out = fit_plainly if has_encoder else "Save each of them"
        raise Unwritable(f"{library} has no mixtures, and this is one of {len(members)} networks. {way_out}")
    if has_encoder:
        raise Unwritable(f"{library} has no embedding, and this model has one. {fit_plainly}")
    if len(members) > 1:
        raise Unwritable(
            f"{library} has no ensembles, and this is one of {len(members)} networks. Fit with "
            f"{option('ensemble', 1)}, or save each of its members"
        )
    return members[0]


class Translation:
    """A copy of a network, rewritten step by step."""

    def __init__(self, net: FlatNetwork) -> None:
        self.topology: Topology = net.topology
        self.weights = net.weights.copy()

    def into_encog(self) -> None:
        """Replace each activation by the one of Encog's that gives the same outputs."""

        def translated(activation: Activation, bound: float) -> tuple[Activation, float]:
            shape, gain = _shape_and_gain(activation)
            if shape is None or not (activation.name in FANN or activation.name in ("sin", "gaussian")):
                return activation, 1.0
            if activation.name in FANN and _can_be_clipped(shape, activation.parameters[0], bound):
                limit = FANN_CLIP / activation.parameters[0]
                raise Unwritable(f"FANN clips the sums of {activation} at ±{limit:g}, and Encog has no such clip")
            encogs = {"sin": ENCOG_SIN, "gaussian": ENCOG_GAUSSIAN}.get(shape.ours.name, shape.ours)
            return encogs, gain / _shape_and_gain(encogs)[1]

        self._translate(translated)

    def into_fann(self) -> None:
        """Replace each activation by the one of FANN's that gives the same outputs."""

        def translated(activation: Activation, bound: float) -> tuple[Activation, float]:
            shape, gain = _shape_and_gain(activation)
            if activation.name in FANN:
                return activation, 1.0
            if shape is None:
                raise Unwritable(f"FANN has no {activation} activation")
            steepness = wanted = gain / shape.fann_gain
            if _can_be_clipped(shape, wanted, bound):
                reach = _LEVEL_FROM if shape.levels_off else min(wanted * bound, 1e300)
                steepness = 2.0 ** math.floor(math.log2(FANN_CLIP / reach))
            return Activation(shape.fann, steepness=steepness), wanted / steepness if wanted else 1.0

        self._translate(translated)

    def _translate(self, translated: Callable[[Activation, float], tuple[Activation, float]]) -> None:
        """`translated` gives a neuron's new function, and the factor for its weights."""
        activations = []
        for layer, bounds in list(self._bounds()):
            neurons, factors = zip(*map(translated, neurons_of(layer.activation, layer.outputs), bounds), strict=True)
            layer.matrix(self.weights)[:] *= np.array(factors)[:, None]
            activations.append(for_layer(neurons))
        self.topology = replace(self.topology, activations=tuple(activations))

    def _bounds(self) -> Iterator[tuple[Layer, list[float]]]:
        """For each layer, a size that each neuron's sum cannot pass. Its neurons share one, to stay alike."""
        slots = np.full(self.topology.slots.total, _LARGEST_INPUT)
        slots[self.topology.slots.biases] = np.abs(self.topology.slots.bias_values)
        for layer in self.topology.layers:
            with np.errstate(all="ignore"):
                sums = np.minimum(np.abs(layer.matrix(self.weights)) @ slots[layer.sources], 1e150)
                slots[layer.neurons] = np.fmax(
                    np.abs(activate(layer.activation, np.array([-sums, sums]))).max(axis=0), 1
                )
            yield layer, [float(sums.max())] * layer.outputs

    def fold_targets(self, encoding: Encoding) -> None:
        """Let the last layer give the targets in their original units."""
        columns = (*encoding.target_columns, *encoding.input_columns)
        if logged := [column.name for column in columns if column.is_logarithmic]:
            raise Unwritable(f"the format has no logarithms, and the model takes that of {shown(logged[0])}")
        if encoding.has_log_link:
            raise Unwritable(f"the format has no log link, and the model predicts {shown(encoding.targets[0])} by one")
        center, scale = encoding.target_scaling
        # The floor of a target whose mean is further from 0 than its deviation is seldom reached.
        if floored := [encoding.targets[index] for index in encoding.never_negative if center[index] < scale[index]]:
            warn(f"The format cannot hold {shown(floored[0])} at 0 or more. Take a negative output as 0.")
        if encoding.classes is not None or not (center.any() or (scale != 1).any()):
            return
        last = self.topology.layers[-1]
        if last.activation.name != "linear":
            raise Unwritable(f"the scaling of its targets cannot be folded into an output of {last.activation}")
        last.matrix(self.weights)[:] *= scale[:, None]
        self._add_to_sums(last, center)

    def fold_inputs(self, encoding: Encoding) -> None:
        """Let the layers that read the inputs take them in their original units."""
        if labelled := [column.name for column in encoding.input_columns if column.kind != NUMBER]:
            raise Unwritable(f"the format has no categories, and the input {shown(labelled[0])} is a column of them")
        center, scale = np.array([(column.center, column.scale) for column in encoding.numeric_columns]).T
        inputs = self.topology.input_slots
        for layer in self.topology.layers:
            if layer.sources.stop >= inputs.stop:
                start = inputs.start - layer.first_source
                from_inputs = layer.matrix(self.weights)[:, start : start + len(scale)]
                from_inputs /= scale
                self._add_to_sums(layer, -(from_inputs @ center))

    def _add_to_sums(self, layer: Layer, amounts: Floats) -> None:
        if self.topology.is_recurrent:
            raise Unwritable("its scaling cannot be folded into a network with context layers")
        column, value = self.topology.bias_of(layer) or (0, 0.0)
        if np.any((amounts != 0) & ~(layer.matrix(self.topology.links())[:, column] & (value != 0))):
            raise Unwritable("its scaling cannot be folded into neurons that have no bias")
        layer.matrix(self.weights)[:, column] += amounts / (value or 1)


def _can_be_clipped(shape: _Shape, steepness: float, bound: float) -> bool:
    reach = min(steepness * bound, _LEVEL_FROM if shape.levels_off else math.inf)
    return reach * steepness > FANN_CLIP
