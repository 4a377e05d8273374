"""The terms of a loss with derivatives, as one table of rows and one loss of whole rows.

A row is one of the data or a point of an equation, and its y says which and what it weighs. So batches, streams and
checkpoints treat it as any other. The loss's first argument is the network's **jet**: its outputs and those of their
derivatives that some term reads, channel by channel. The unknown parameters follow.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.nn.activations import Activation
from encogpy.nn.dataset import Dataset
from encogpy.nn.equations.activation_jets import require_smooth
from encogpy.nn.equations.equation import Equation, trace_residuals
from encogpy.nn.features import Feature
from encogpy.nn.losses.elementwise import SquaredError
from encogpy.nn.losses.loss import Loss
from encogpy.nn.losses.traced import TracedRowLoss
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats, require_finite
from encogpy.support.attributes import frozen
from encogpy.trace.graph import ADD_AT, Node, apply, argument, constant, gather, substituted, take, total, where
from encogpy.trace.jets import POINT, UNKNOWNS, Channel, position_of

MAX_CHANNELS = 128
# The first two columns of y. The data is term 0, and an equation's residuals are multiplied by the root of its weight.
_TERM, _ROOT = 0, 1


@frozen()
class JetLoss(TracedRowLoss):
    """`residuals` has as many values as the term with the most, and a row of another ends in zeros."""

    channels: tuple[Channel, ...]
    residuals: Node
    # Those of the data, and then of each equation.
    residual_counts: tuple[int, ...]

    def features(self, outputs: int) -> list[Feature]:
        return [Feature.DERIVATIVES]

    def require_suitable(self, outputs: int, activation: Activation) -> None:
        """`Terms` has seen to that."""

    @cached_property
    def pull_back(self) -> TracedRowLoss:
        """The sum of the residuals times a cotangent, which follows the row's y."""
        count = max(self.residual_counts)
        longer = argument(1, self.targets + count)
        residuals = substituted(self.residuals, {argument(1, self.targets): take(longer, range(self.targets))})
        graph = total(residuals * take(longer, range(self.targets, longer.width)), count)
        return TracedRowLoss(graph, self.outputs, longer.width)


class Span(NamedTuple):
    """The rows of one term."""

    term: int
    start: int
    stop: int


def spans_of(y: Floats) -> list[Span]:
    """Those of the terms that have any rows."""
    terms, starts, counts = np.unique(y[:, _TERM], return_index=True, return_counts=True)
    return [
        Span(int(term), int(start), int(start + count))
        for term, start, count in zip(terms, starts, counts, strict=True)
    ]


class Terms:
    """The data's loss, perhaps with its gradients, and the equations, all for one network."""

    def __init__(self, topology: Topology, data_loss: Loss, equations: Sequence[Equation], *, has_slopes: bool) -> None:
        self._inputs, self._outputs = inputs, outputs = topology.sizes[0], topology.sizes[-1]
        self.data_loss, self.has_slopes = data_loss, has_slopes
        self.first_values = _first_values(equations)
        self.equations = list(equations)
        self.residuals = [trace_residuals(equation, inputs, outputs, list(self.first_values)) for equation in equations]
        self.names = [equation.name or f"equation {place}" for place, equation in enumerate(equations)]
        if len({"data", "dy_dx", *self.names}) < 2 + len(self.names):
            raise OptionError(f"Each equation needs a name of its own, other than data and dy_dx, not {self.names}.")
        self._channels = _with_parents(
            [(by,) for by in range(inputs * has_slopes)], *(residuals.channels for residuals in self.residuals)
        )
        for activation in topology.activations:
            require_smooth(activation, len(self._channels[-1]))
        # The cells of the data are the outputs and then their slopes, in the jet's order.
        self._cells = outputs * (1 + inputs * has_slopes)
        widths = {"point": inputs * bool(equations), "targets": self._cells, "roots": self._cells}
        ends = np.cumsum([_ROOT + 1, *widths.values()])
        self._columns = {
            name: np.arange(start, stop) for name, start, stop in zip(widths, ends, ends[1:], strict=False)
        }
        self.loss = self._joined_loss(int(ends[-1]))

    def _joined_loss(self, width: int) -> JetLoss:
        outputs, jet_size = self._outputs, len(self._channels) * self._outputs
        jet, y = argument(0, jet_size + len(self.first_values)), argument(1, width)
        values = take(jet, range(self._cells))
        targets, roots = (take(y, self._columns[name]) for name in ("targets", "roots"))
        errors, others = roots * (values - targets), constant(0)
        if not isinstance(self.data_loss, SquaredError):
            is_value = constant(np.arange(self._cells) < outputs)
            each = substituted(self.data_loss.graphs()[0], {argument(0): values, argument(1): targets})
            counts = apply("logical_and", is_value, roots)
            errors, others = where(is_value, 0, errors), total(where(counts, roots * roots * each, 0), self._cells)
        replacements = {
            argument(position_of(channel), outputs): take(jet, range(place * outputs, (place + 1) * outputs))
            for place, channel in enumerate(self._channels)
        }
        if self.equations:
            replacements[argument(POINT, self._inputs)] = take(y, self._columns["point"])
        if self.first_values:
            replacements[argument(UNKNOWNS, len(self.first_values))] = take(jet, range(jet_size, jet.width))
        counts_of_terms = (self._cells, *(residuals.count for residuals in self.residuals))
        most = max(counts_of_terms)
        joined = gather(ADD_AT, errors, range(self._cells), most)
        for term, residuals in enumerate(self.residuals, start=1):
            weighted = take(y, [_ROOT]) * substituted(residuals.graph, replacements)
            padded = gather(ADD_AT, weighted, range(residuals.count), most)
            joined = where(apply("equal", take(y, [_TERM]), term), padded, joined)
        graph = total(joined * joined, most) + others
        return JetLoss(graph, jet.width, width, self._channels, joined, counts_of_terms)

    def rows(self, data: Dataset | None, *, with_equations: bool) -> Dataset:
        """Rows whose mean loss is the data's, plus each equation's weight times its mean squared residual."""
        equations = self.equations if with_equations else []
        count = (0 if data is None else len(data)) + sum(len(equation.points) for equation in equations)
        parts = [] if data is None else [self._data_rows(data, count)]
        for term, (equation, residuals) in enumerate(zip(equations, self.residuals, strict=False), start=1):
            weight = equation.weight * count / (len(equation.points) * residuals.count)
            parts.append(self.equation_rows(term, equation.points, weight))
        return Dataset(*map(np.concatenate, zip(*parts, strict=True)))

    def equation_rows(self, term: int, points: Floats, weight: float = 1) -> tuple[Floats, Floats]:
        """x and y for some points of the equation with this number, which counts from 1."""
        if points.shape[1] != self._inputs:
            raise DataError(f"The points have {points.shape[1]} columns, and the network {self._inputs} inputs.")
        y = np.zeros((len(points), self.loss.targets))
        y[:, _TERM], y[:, _ROOT], y[:, self._columns["point"]] = term, np.sqrt(weight), points
        return points, y

    def _data_rows(self, data: Dataset, count: int) -> tuple[Floats, Floats]:
        x, targets = np.asarray(data.x[:], np.float64), np.asarray(data.y[:], np.float64).reshape(len(data), -1)
        if (x.shape[1], targets.shape[1]) != (self._inputs, self._outputs):
            raise DataError(
                f"x has {x.shape[1]} columns and y {targets.shape[1]}, but the network has {self._inputs} inputs and "
                f"{self._outputs} outputs."
            )
        require_finite(x, "x", "Only a network with an embedding takes missing values")
        groups = [targets]
        if self.has_slopes:
            slopes = np.full((len(x), self._outputs, self._inputs), np.nan) if data.dy_dx is None else data.dy_dx
            groups.append(np.asarray(slopes, np.float64).swapaxes(1, 2).reshape(len(x), -1))
        given = np.ones(len(x)) if data.sample_weight is None else data.sample_weight / data.sample_weight.max()
        weights = [given[:, None] * ~np.isnan(cells) for cells in groups]
        y = np.zeros((len(x), self.loss.targets))
        y[:, self._columns["targets"]] = np.nan_to_num(np.hstack(groups))
        y[:, self._columns["roots"]] = np.sqrt(np.hstack([count * each / (each.sum() or 1) for each in weights]))
        return x, y

    def data_losses(self, y: Floats, jets: Floats, count: int) -> dict[str, float]:
        """The terms of the data, from its rows among so many, and their jets."""
        targets, weights = y[:, self._columns["targets"]], y[:, self._columns["roots"]] ** 2 / count
        values, slopes = slice(self._outputs), slice(self._outputs, self._cells)
        each = np.where(weights[:, values] > 0, self.data_loss.measure(jets[:, values], targets[:, values])[0], 0)
        losses = {"data": float(np.sum(weights[:, values] * each))}
        if self.has_slopes:
            losses["dy_dx"] = float(np.sum(weights[:, slopes] * (jets[:, slopes] - targets[:, slopes]) ** 2))
        return losses

    def first_singularity(self, rows: Dataset, residuals: Floats) -> str:
        """A sentence that names the first point at which an equation's residual is not finite, if there is one."""
        is_singular = (rows.y[:, _TERM] > 0) & ~np.isfinite(residuals).all(axis=1)
        if not is_singular.any():
            return ""
        row = np.argmax(is_singular)
        name = self.names[int(rows.y[row, _TERM]) - 1]
        point = ", ".join(f"{value:g}" for value in rows.x[row])
        return f"The residual of {name!r} is not finite at the point ({point})"

    def traced_equations(self) -> tuple[Equation, ...]:
        """The equations with their graphs in place of their functions. The first has all the parameters."""
        return tuple(
            Equation(
                residuals, equation.points, equation.weight, parameters={} if place else self.first_values, name=name
            )
            for place, (equation, residuals, name) in enumerate(
                zip(self.equations, self.residuals, self.names, strict=True)
            )
        )


def _first_values(equations: Sequence[Equation]) -> dict[str, float]:
    values: dict[str, float] = {}
    for equation in equations:
        for name, value in equation.parameters.items():
            if values.setdefault(name, value) != value:
                raise OptionError(f"Two equations start the parameter {name!r} at {values[name]:g} and at {value:g}.")
    return values


def _with_parents(*groups: Sequence[Channel] | set[Channel]) -> tuple[Channel, ...]:
    """The channels in order, with the outputs and the first derivatives that the second ones need."""
    read = {channel for group in groups for channel in group}
    channels = read | {(), *((by,) for channel in read for by in channel)}
    if len(channels) > MAX_CHANNELS:
        raise OptionError(f"This loss needs {len(channels) - 1:,} derivatives, and the limit is {MAX_CHANNELS - 1}.")
    return tuple(sorted(channels, key=lambda channel: (len(channel), channel)))
