"""An activation function with its parameters, and how it is applied to a layer."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.encog.legacy_formulas import ENCOG, FANN, FLAT_SPOT_SIGMOID, TRAINING
from encogpy.nn.formulas import STANDARD, Formula
from encogpy.support.arrays import Floats
from encogpy.support.attributes import frozen
from encogpy.support.checks import one_of, real_number, unknown
from encogpy.support.subclasses import require_preset

MAX_PARAMETERS = 4
# Those that a network may have, and those that a kernel may be asked for.
NAMES = (*STANDARD, *ENCOG, *FANN)
FORMULAS: Mapping[str, Formula] = {**STANDARD, **ENCOG, **FANN, **TRAINING}


@frozen(init=False, repr=False)
class Activation:
    """An activation function with its parameters, as in `Activation("leaky_relu", slope=0.2)`."""

    name: str
    parameters: tuple[float, ...]

    def __init__(self, name: str, **parameters: float) -> None:
        if name not in NAMES:
            raise unknown("activation", name, NAMES if str(name).startswith(("encog", "fann")) else STANDARD)
        formula = FORMULAS[name]
        values, least = dict(formula.defaults), -math.inf if formula.objection else 0
        for key, value in parameters.items():
            one_of(f"{name} parameter", key, values or ["(it has none)"])
            values[key] = real_number(f"The {key} of {name}", value, at_least=least)
        if formula.objection and (objection := formula.objection(*values.values())):
            raise OptionError(f"In {name}, {objection}.")
        self._become(name, tuple(values.values()))

    def _become(self, name: str, parameters: tuple[float, ...]) -> None:
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "parameters", parameters)

    def __repr__(self) -> str:
        named = zip(FORMULAS[self.name].defaults, self.parameters, strict=True)
        return f"Activation({self.name!r}{''.join(f', {key}={value!r}' for key, value in named)})"

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{p:g}' for p in self.parameters)})" if self.parameters else self.name


class FlatSpotSigmoid(Activation):
    """What a sigmoid is trained as under Encog's flat-spot term."""

    def __init__(self, flat_spot: float) -> None:
        self._become(FLAT_SPOT_SIGMOID, (flat_spot,))


@frozen(init=False, repr=False)
class PerNeuron(Activation):
    """A layer whose neurons differ in their elementwise function or its parameters, as FANN's can."""

    neurons: tuple[Activation, ...]

    def __init__(self, neurons: Sequence[Activation]) -> None:
        if any(needs_row(neuron) for neuron in neurons):
            raise OptionError("A function of a whole layer cannot serve only some of its neurons.")
        self._become("per_neuron", ())
        object.__setattr__(self, "neurons", tuple(neurons))

    def __repr__(self) -> str:
        return f"<Activation: {self}>"

    def __str__(self) -> str:
        return f"per_neuron[{', '.join(map(str, list(self.groups)[:5]))}{', ...' if len(self.groups) > 5 else ''}]"

    @cached_property
    def groups(self) -> dict[Activation, list[int]]:
        """The neurons that have each function."""
        groups = defaultdict(list)
        for index, neuron in enumerate(self.neurons):
            groups[neuron].append(index)
        return dict(groups)


def as_activation(activation: str | Activation) -> Activation:
    if not isinstance(activation, Activation):
        return Activation(activation)
    require_preset(activation, "activation", f"Choose from: {', '.join(STANDARD)}.")
    return activation


def with_parameters(name: str, parameters: Sequence[float]) -> Activation:
    """Take the parameters by their order. Those that are too many are left out."""
    names = FORMULAS[name].defaults if name in FORMULAS else ()
    return Activation(name, **dict(zip(names, parameters, strict=False)))


def for_layer(neurons: Sequence[Activation]) -> Activation:
    return neurons[0] if len(set(neurons)) == 1 else PerNeuron(neurons)


def neurons_of(activation: Activation, width: int) -> tuple[Activation, ...]:
    return activation.neurons if isinstance(activation, PerNeuron) else (activation,) * width


def needs_sum(activation: Activation) -> bool:
    return FORMULAS[activation.name].needs_sum


def needs_row(activation: Activation) -> bool:
    return not isinstance(activation, PerNeuron) and FORMULAS[activation.name].needs_row


def is_rectifier(activation: Activation) -> bool:
    return not isinstance(activation, PerNeuron) and FORMULAS[activation.name].rectifier


def activate(activation: Activation, sums: Floats) -> Floats:
    if not isinstance(activation, PerNeuron):
        return FORMULAS[activation.name].value(sums, *activation.parameters)
    outputs = np.empty_like(sums)
    for neuron, own in activation.groups.items():
        outputs[:, own] = activate(neuron, sums[:, own])
    return outputs


def pull_back(activation: Activation, sums: Floats, outputs: Floats, by_output: Floats) -> Floats:
    """Turn derivatives by a layer's outputs into derivatives by its sums."""
    if isinstance(activation, PerNeuron):
        by_sum = np.empty_like(sums)
        for neuron, own in activation.groups.items():
            by_sum[:, own] = pull_back(neuron, sums[:, own], outputs[:, own], by_output[:, own])
        return by_sum
    formula = FORMULAS[activation.name]
    if formula.needs_row:
        return formula.derivative(sums, outputs, by_output, *activation.parameters)
    return by_output * formula.derivative(sums if formula.needs_sum else outputs, *activation.parameters)
