"""A differential equation as users give it, and as it is traced for a network."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError, OptionError
from encogpy.support.arrays import Floats, as_numbers, require_finite
from encogpy.support.attributes import frozen
from encogpy.support.checks import real_number
from encogpy.support.faults import Unreadable
from encogpy.trace import stored
from encogpy.trace.arrays import Traced, Untraceable, as_traced, joined
from encogpy.trace.graph import Node, argument, ordered
from encogpy.trace.jets import POINT, UNKNOWNS, Channel, channel_of, position_of
from encogpy.trace.tracing import explaining, name_of


@dataclass(frozen=True)
class Residuals:
    """The graph of an equation's `count` residuals, for one shape of network and one list of unknowns."""

    graph: Node
    count: int

    @property
    def channels(self) -> set[Channel]:
        return {channel for node in ordered([self.graph]) if (channel := channel_of(node)) is not None}


def as_points(points: ArrayLike) -> Floats:
    """A copy that cannot be edited, as rows by inputs."""
    array = np.array(as_numbers(points, "points"), np.float64)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or not array.size:
        raise DataError(f"points must be rows by the network's inputs, not of shape {array.shape}.")
    require_finite(array, "points")
    array.flags.writeable = False
    return array


@frozen(init=False, repr=False, eq=False, advice="For other points, call trainer.set_points.")
class Equation:
    """A residual that is to be 0 at some points. A trainer adds `weight` times its mean square to the loss.

    Parameters
    ----------
    residual : callable
        A NumPy function of one point `x` and the network's outputs `u` there, both vectors. `u.d(i)` and `u.d(i, j)`
        are their derivatives by the inputs i and j, and any value that is computed from them has `.d` too. A third
        argument gets the unknown parameters by name. It returns one residual, or a list or an array of several.
    points : array_like
        Rows by inputs. They are copied.
    weight : float, default 1.0
        That of its term in the loss.
    parameters : dict, optional
        The first value of each unknown number, which is learnt with the network. Equations share those of one name.
    name : str, optional
        Its key in `Trainer.losses`. The default is "equation 0" and so on.

    Attributes
    ----------
    points : ndarray
        Rows by inputs.

    Raises
    ------
    DataError
        If the points are empty or not finite.
    OptionError
        If another argument is out of range. A residual that cannot be traced is refused by the trainer.

    Examples
    --------
    >>> decay = eg.Equation(lambda t, u: u.d(0) + u, np.linspace(0, 1, 30))
    >>> net = eg.FlatNetwork([1, 8, 1], seed=0)
    >>> result = eg.Trainer(net, eg.Dataset([0], [1]), equations=[decay], method="lm", device="numpy").fit(30)
    >>> net.predict([[1]]).round(3)
    array([[0.368]])
    """

    residual: Callable[..., Any] | Residuals
    points: Floats
    weight: float
    parameters: Mapping[str, float]
    name: str | None

    def __init__(
        self,
        residual: Callable[..., Any] | Residuals,
        points: ArrayLike,
        weight: float = 1.0,
        *,
        parameters: Mapping[str, float] | None = None,
        name: str | None = None,
    ) -> None:
        if not (callable(residual) or isinstance(residual, Residuals)):
            raise OptionError(
                f"An equation's residual must be a function, as in lambda x, u: ..., not {residual!r:.40}."
            )
        parameters = {} if parameters is None else parameters
        if not isinstance(parameters, Mapping) or not all(isinstance(key, str) for key in parameters):
            raise OptionError(f"parameters must be a dict of names and first values, not {parameters!r:.40}.")
        if not isinstance(name, str | None):
            raise OptionError(f"An equation's name must be text, not {name!r:.40}.")
        values = {key: real_number(f"The parameter {key!r}", value) for key, value in parameters.items()}
        checked = {"points": as_points(points), "weight": real_number("weight", weight, above=0)}
        vars(self).update(checked, residual=residual, parameters=values, name=name)

    def __repr__(self) -> str:
        return f"<Equation{f' {self.name!r}' if self.name else ''}: {len(self.points):,} points>"


def with_points(equation: Equation, points: ArrayLike) -> Equation:
    """The same equation at other points."""
    return Equation(equation.residual, points, equation.weight, parameters=equation.parameters, name=equation.name)


class _Unknowns(dict[str, Traced]):
    def __missing__(self, name: str) -> Traced:
        raise Untraceable(f"reads the parameter {name!r}, which no equation has. Give it in `parameters`")


def _takes_unknowns(function: Callable[..., Any], *, has_some: bool) -> bool:
    """A third argument with a default may only bind a variable of a loop."""
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except ValueError:
        return has_some
    return has_some or (len(arguments) > 2 and arguments[2].default is arguments[2].empty)


def trace_residuals(equation: Equation, inputs: int, outputs: int, unknowns: Sequence[str]) -> Residuals:
    """Trace an equation for a network of this shape."""
    if equation.points.shape[1] != inputs:
        raise DataError(
            f"An equation's points have {equation.points.shape[1]} columns, and the network {inputs} inputs."
        )
    if isinstance(function := equation.residual, Residuals):
        return function

    def trace_once() -> Residuals:
        values = Traced(argument(UNKNOWNS, max(1, len(unknowns))), (max(1, len(unknowns)),))
        given = [Traced(argument(POINT, inputs), (inputs,)), Traced(argument(position_of(()), outputs), (outputs,))]
        takes_unknowns = _takes_unknowns(function, has_some=bool(equation.parameters))
        result = function(*given, *[_Unknowns(zip(unknowns, values, strict=False))] * takes_unknowns)
        parts = result if isinstance(result, list | tuple) and result else [result]
        flat = joined(np.concatenate, [as_traced(part).flatten() for part in parts])
        return Residuals(flat.node, flat.size)

    with explaining(function, [inputs, outputs], "residual"):
        if (residuals := trace_once()) != trace_once():
            raise Untraceable("gives another formula at each call. It must use no random numbers")
    if not residuals.channels:
        raise OptionError(f"The residual {name_of(function)} does not use the network's outputs.")
    if (highest := max(max(channel, default=0) for channel in residuals.channels)) >= inputs:
        raise OptionError(
            f"The residual {name_of(function)} has a derivative by input {highest}, "
            f"and the network's are 0 to {inputs - 1}."
        )
    if objection := stored.size_objection(residuals.graph):
        raise OptionError(f"The residual {name_of(function)} {objection}.")
    return residuals


def stored_residuals(description: Mapping[str, Any], count: int, inputs: int, outputs: int, unknowns: int) -> Residuals:
    """Those of a stored graph, or raise Unreadable."""

    def width_at(position: int) -> int | None:
        channel = channel_of(argument(position))
        if channel is None:
            return inputs if position == POINT else unknowns
        return outputs if max(channel, default=0) < inputs else None

    graph = stored.graph_from(description, width_at)
    if graph.width not in (1, count) or not 0 < count <= stored.MAX_VALUES:
        raise Unreadable("one of its equations has another number of residuals than it says")
    return Residuals(graph, count)
