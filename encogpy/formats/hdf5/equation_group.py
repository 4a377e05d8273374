"""The equations in a checkpoint. docs/file-format.md describes the layout."""

from collections.abc import Sequence
from typing import Any

from encogpy.formats.hdf5.graph_group import read_graph, write_graph
from encogpy.formats.hdf5.io import get_attribute, get_finite, get_group, get_texts, put_array, put_texts
from encogpy.nn.equations.equation import Equation, Residuals, stored_residuals
from encogpy.nn.topology import Topology
from encogpy.support.faults import Unreadable
from encogpy.trace.stored import describe

FEATURE = "equations"


def write_equations(group: Any, equations: Sequence[Equation]) -> list[str]:
    """They are traced, and the first has all the parameters. Return the features that a reader needs."""
    features = [FEATURE, *put_texts(group, "names", [str(equation.name) for equation in equations])]
    if parameters := equations[0].parameters:
        features += put_texts(group, "parameters", list(parameters))
    for place, equation in enumerate(equations):
        assert isinstance(equation.residual, Residuals)
        each = group.create_group(str(place))
        each.attrs.update(weight=equation.weight, residuals=equation.residual.count)
        put_array(each, "points", equation.points)
        write_graph(each.create_group("graph"), describe(equation.residual.graph))
    return features


def read_equations(group: Any, topology: Topology) -> tuple[Equation, ...]:
    """The parameters' values are among the checkpoint's weights, and are 0 here."""
    listed = get_texts(group, "parameters", None) if "parameters" in group else []
    parameters, equations = dict.fromkeys(listed, 0.0), []
    if len(parameters) < len(listed):
        raise Unreadable("two of its equations' parameters have the same name")
    for place, name in enumerate(get_texts(group, "names", None)):
        each, widths = get_group(group, str(place)), (topology.sizes[0], topology.sizes[-1], len(parameters))
        residuals = stored_residuals(
            read_graph(get_group(each, "graph")), get_attribute(each, "residuals", "iu"), *widths
        )
        points, weight = get_finite(each, "points", (None, topology.sizes[0])), get_attribute(each, "weight", "f")
        equations.append(Equation(residuals, points, weight, parameters={} if place else parameters, name=name))
    return tuple(equations)
