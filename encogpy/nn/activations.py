"""An activation function with its parameters, and how it is applied to a layer."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.encog.legacy_formulas import ENCOG, FANN, FLAT_SPOT_SIGMOID, TRAINING
from encogpy.nn.formulas import STANDARD, Formula
from encogpy.nn.traced_formulas import formula_from, trace_activation
from encogpy.support.arrays import Floats
from encogpy.support.attributes import frozen
from encogpy.support.checks import one_of, real_number, unknown
from encogpy.support.faults import Unreadable
from encogpy.support.subclasses import require_preset
from encogpy.trace.graph import Node, is_elementwise
from encogpy.trace.stored import graph_from
from encogpy.trace.tracing import trace_formula

MAX_PARAMETERS = 4
# The name of every function that a user wrote.
TRACED = "traced"
# Those that a network may have, and those that a kernel may be asked for.
NAMES = (*STANDARD, *ENCOG, *FANN)
FORMULAS: Mapping[str, Formula] = {**STANDARD, **ENCOG, **FANN, **TRAINING}


@frozen(init=False, repr=False)
class Activation:
    """An activation function with its parameters. Where there are none to set, its name serves as well.

    Parameters
    ----------
    name : str
        linear, sigmoid, tanh, relu, leaky_relu, elu, softplus, gelu, silu, mish, softmax, exp, log, sin, gaussian,
        elliott or elliott_symmetric. Encog's and FANN's own functions have names that begin with encog and fann.
    **parameters : float
        `slope` (0.01) for leaky_relu, `alpha` (1) for elu, `frequency` (1) for sin, and `steepness` (1) for gaussian
        and both elliotts.

    Attributes
    ----------
    name : str
        The function's name.
    parameters : tuple of float
        Its parameters, defaults included.

    Raises
    ------
    OptionError
        If there is no such function or parameter, or a parameter is out of range.

    Examples
    --------
    >>> net = eg.FlatNetwork([2, 8, 1], activation=eg.Activation("leaky_relu", slope=0.2))
    >>> net.activations[0]
    Activation('leaky_relu', slope=0.2)
    """

    name: str
    parameters: tuple[float, ...]

    def __init__(self, name: str, **parameters: float) -> None:
        if name not in NAMES:
            raise unknown("activation", name, NAMES if str(name).startswith(("encog", "fann")) else STANDARD)
        formula = FORMULAS[name]
        values = dict(formula.defaults)
        least = -math.inf if formula.objection else 0
        for key, value in parameters.items():
            one_of(f"{name} parameter", key, values or ["(it has none)"])
            values[key] = real_number(f"The {key} of {name}", value, at_least=least)
        if formula.objection and (objection := formula.objection(*values.values())):
            raise OptionError(f"In {name}, {objection}.")
        self._set_fields(name, tuple(values.values()))

    def _set_fields(self, name: str, parameters: tuple[float, ...]) -> None:
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "parameters", parameters)

    def __repr__(self) -> str:
        named = zip(FORMULAS[self.name].defaults, self.parameters, strict=True)
        return f"Activation({self.name!r}{''.join(f', {key}={value!r}' for key, value in named)})"

    def __str__(self) -> str:
        values = ", ".join(f"{value:g}" for value in self.parameters)
        return f"{self.name}({values})" if values else self.name


class FlatSpotSigmoid(Activation):
    """What a sigmoid is trained as under Encog's flat-spot term."""

    def __init__(self, flat_spot: float) -> None:
        self._set_fields(FLAT_SPOT_SIGMOID, (flat_spot,))


@frozen(init=False, repr=False)
class PerNeuron(Activation):
    """A layer whose neurons differ in their elementwise function or its parameters, as FANN's can."""

    neurons: tuple[Activation, ...]

    def __init__(self, neurons: Sequence[Activation]) -> None:
        if any(needs_row(neuron) for neuron in neurons):
            raise OptionError("A function of a whole layer cannot serve only some of its neurons.")
        self._set_fields("per_neuron", ())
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


@frozen(init=False, repr=False)
class TracedActivation(Activation):
    """A user's function of the weighted sum, as its graph."""

    graph: Node

    def __init__(self, graph: Node) -> None:
        self._set_fields(TRACED, ())
        object.__setattr__(self, "graph", graph)
        formula_of(self)  # It refuses one that no kernel could train.

    def __repr__(self) -> str:
        return f"<Activation: {self}>"


def traced_activation(description: Mapping[str, Any]) -> TracedActivation:
    """The activation of a stored graph. Raise Unreadable if it is none."""
    graph = graph_from(description, {0: 1}.get)
    if not is_elementwise(graph, 1):
        raise Unreadable("its traced activation is not a function of one number")
    return TracedActivation(graph)


ActivationLike: TypeAlias = str | Activation | Callable[[Any], Any]


def as_activation(activation: ActivationLike) -> Activation:
    """The function of this name, a user's function as it is traced, or the object itself if kernels can run it."""
    if isinstance(activation, Activation):
        require_preset(activation, "activation", "Give your own as a plain function of the weighted sums.")
        return activation
    return TracedActivation(trace_activation(activation)) if callable(activation) else Activation(activation)


def formula_of(activation: Activation) -> Formula:
    """How to compute an activation that all the neurons of a layer share."""
    return formula_from(activation.graph) if isinstance(activation, TracedActivation) else FORMULAS[activation.name]


def graph_of(activation: Activation) -> Node:
    """An elementwise activation as a function of the sum, with its parameters as constants."""
    if isinstance(activation, TracedActivation):
        return activation.graph
    return trace_formula(lambda z: FORMULAS[activation.name].value(z, *activation.parameters), 1)[0]


def with_parameters(name: str, parameters: Sequence[float]) -> Activation:
    """Take the parameters by their order. Those that are too many are left out."""
    names = FORMULAS[name].defaults if name in FORMULAS else ()
    return Activation(name, **dict(zip(names, parameters, strict=False)))


def for_layer(neurons: Sequence[Activation]) -> Activation:
    """One activation for a layer whose neurons have these."""
    return neurons[0] if len(set(neurons)) == 1 else PerNeuron(neurons)


def neurons_of(activation: Activation, width: int) -> tuple[Activation, ...]:
    """The activation of each neuron of a layer."""
    return activation.neurons if isinstance(activation, PerNeuron) else (activation,) * width


def needs_sum(activation: Activation) -> bool:
    """Whether its derivative needs the weighted sum, and cannot be had from the output."""
    return formula_of(activation).needs_sum


def needs_row(activation: Activation) -> bool:
    """Whether each output depends on the whole layer, as in a softmax."""
    return not isinstance(activation, PerNeuron) and formula_of(activation).needs_row


def is_rectifier(activation: Activation) -> bool:
    """Whether it is like relu, and so needs He's starting weights."""
    return not isinstance(activation, PerNeuron) and formula_of(activation).rectifier


def activate(activation: Activation, sums: Floats) -> Floats:
    """A layer's outputs, from its weighted sums. Both are rows by neurons."""
    if not isinstance(activation, PerNeuron):
        return formula_of(activation).value(sums, *activation.parameters)
    outputs = np.empty_like(sums)
    for neuron, columns in activation.groups.items():
        outputs[:, columns] = activate(neuron, sums[:, columns])
    return outputs


def pull_back(activation: Activation, sums: Floats, outputs: Floats, by_output: Floats) -> Floats:
    """Turn derivatives by a layer's outputs into derivatives by its sums."""
    if isinstance(activation, PerNeuron):
        by_sum = np.empty_like(sums)
        for neuron, columns in activation.groups.items():
            by_sum[:, columns] = pull_back(neuron, sums[:, columns], outputs[:, columns], by_output[:, columns])
        return by_sum
    formula = formula_of(activation)
    if formula.needs_row:
        return formula.derivative(sums, outputs, by_output, *activation.parameters)
    return by_output * formula.derivative(sums if formula.needs_sum else outputs, *activation.parameters)
