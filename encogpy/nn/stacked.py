"""Predictions and their derivatives on the host: all the networks of a topology at once, as stacked arrays.

It gives what reference.py does, to rounding. What it has no faster way for, it leaves to that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from encogpy.nn import reference
from encogpy.nn.activations import Activation, activate, pull_back
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.encoders.folded import FoldedLayer, Rows
from encogpy.nn.features import Feature
from encogpy.nn.topology import Layer, Topology
from encogpy.support.arrays import Floats, slices

# A block has at least so many rows that its products outlast the reading of their weights,
_LEAST_ROWS = 256
# or so many values, if the layers are narrow,
_LEAST_VALUES = 1 << 17
# but never more values than this.
_MOST_VALUES = 1 << 22
# So many plain networks are quick one at a time, which needs no copy of their weights.
_FEW_MEMBERS = 8


class Stack(NamedTuple):
    """Networks of one topology whose mean makes up a `proportion` of a model. `weights` has a vector for each."""

    proportion: float
    topology: Topology
    weights: Floats | Sequence[Floats]


class _Dense:
    """One layer of every member."""

    def __init__(self, layer: Layer, weights: Sequence[Floats], dtype: DTypeLike) -> None:
        self._matrices = np.array([layer.matrix(member)[:, :-1].T for member in weights], dtype, order="C")
        self._biases = np.array([layer.matrix(member)[None, :, -1] for member in weights], dtype)

    def sums(self, values: Floats) -> Floats:
        sums: Floats = values @ self._matrices
        sums += self._biases
        return sums

    def by_sources(self, by_sums: Floats) -> Floats:
        """Turn derivatives by the sums, as members by rows by outputs by neurons, into those by its sources."""
        members, rows, outputs, neurons = by_sums.shape
        by_sources: Floats = by_sums.reshape(members, rows * outputs, neurons) @ self._matrices.swapaxes(1, 2)
        return by_sources.reshape(members, rows, outputs, -1)


class _Part:
    """The networks of a stack, all at once."""

    def __init__(self, stack: Stack, dtype: DTypeLike) -> None:
        topology, weights = stack.topology, list(stack.weights)
        self._activations = topology.activations
        first, *later = topology.layers
        # Only an embedding bounds the inputs, so that they are sure to fit a narrower type.
        dtype = dtype if topology.encoder else np.float64
        self._first = FoldedLayer(topology, weights, dtype) if topology.encoder else _Dense(first, weights, dtype)
        self._later = [_Dense(layer, weights, dtype) for layer in later]

    def mean_and_spread(self, rows: Rows, with_spread: bool) -> tuple[Floats, Floats]:
        sums = self._first_sums(rows)
        for activation, layer in zip(self._activations, self._later, strict=False):
            sums = layer.sums(_activate_in_place(activation, sums))
        outputs = _activate_in_place(self._activations[-1], sums.astype(np.float64, copy=False))
        mean = np.add.reduce(outputs) / len(outputs)
        # From the first member, so that equal members have no spread at all.
        return mean, np.std(outputs - outputs[0], axis=0) if with_spread else mean[:0]

    def jacobian(self, rows: Rows) -> Floats:
        """The derivatives of the members' mean, as rows by outputs by inputs."""
        sums, values = [self._first_sums(rows)], []
        for activation, layer in zip(self._activations, self._later, strict=False):
            values.append(activate(activation, sums[-1]))
            sums.append(layer.sums(values[-1]))
        values.append(activate(self._activations[-1], sums[-1]))
        members, _, outputs = sums[-1].shape
        deltas = np.eye(outputs) / members
        for index in reversed(range(len(sums))):
            deltas = pull_back(self._activations[index], sums[index][:, :, None], values[index][:, :, None], deltas)
            deltas = self._later[index - 1].by_sources(deltas) if index else deltas
        if isinstance(self._first, FoldedLayer):
            return self._first.by_inputs(rows, deltas)
        return np.asarray(self._first.by_sources(deltas).sum(axis=0))

    def _first_sums(self, rows: Rows) -> Floats:
        return self._first.sums(rows) if isinstance(self._first, FoldedLayer) else self._first.sums(rows.x)


class StackedModel:
    """A model's networks, arranged for prediction. It holds for the weights as they are now, and threads may share it.

    Networks with an embedding compute their products and cosines in `dtype`.
    """

    @np.errstate(all="ignore")
    def __init__(self, stacks: Sequence[Stack], dtype: DTypeLike = np.float64) -> None:
        self._stacks = stacks
        self._parts = [_Part(stack, dtype) if gains_by_stacking(stack) else None for stack in stacks]
        self._is_recurrent = any(stack.topology.is_recurrent for stack in stacks)
        widest = max(map(_values_per_row, stacks))
        self._block_rows = max(_LEAST_VALUES // widest, min(_LEAST_ROWS, _MOST_VALUES // widest), 1)

    @np.errstate(all="ignore")  # Callers check the result, and can say what an overflow means.
    def outputs(self, x: Floats, *, with_spread: bool = False) -> tuple[Floats, Floats]:
        """The members' mean and standard deviation, as rows by outputs. A spread that was not asked for has no rows."""
        mean = np.empty((len(x), self._stacks[0].topology.sizes[-1]))
        spread = np.empty(mean[: len(x) * with_spread].shape)
        for block in slices(0, len(x), len(x) + 1 if self._is_recurrent else self._block_rows):
            rows = Rows(x[block])
            results = [
                part.mean_and_spread(rows, with_spread)
                if part
                else plain_outputs(stack, rows.x, with_spread=with_spread)
                for stack, part in zip(self._stacks, self._parts, strict=True)
            ]
            mean[block], spread[block] = mix_outputs(self._stacks, results)
        return mean, spread

    @np.errstate(all="ignore")
    def jacobian(self, x: Floats) -> Floats:
        """The derivatives of the mean, as rows by outputs by inputs. No network may be recurrent."""
        outputs = self._stacks[0].topology.sizes[-1]
        total = np.zeros((len(x), outputs, x.shape[1]))
        for block in slices(0, len(x), max(1, self._block_rows // outputs)):
            rows = Rows(x[block])
            for stack, part in zip(self._stacks, self._parts, strict=True):
                if part:
                    total[block] += stack.proportion * part.jacobian(rows)
        for (proportion, topology, weights), part in zip(self._stacks, self._parts, strict=True):
            if not part:
                total += proportion * (
                    sum(reference.jacobian(topology, member, x) for member in weights) / len(weights)
                )
        return total


def plain_outputs(stack: Stack, x: Floats, *, with_spread: bool = False) -> tuple[Floats, Floats]:
    """The mean and the spread of any networks, which the reference takes one at a time."""
    members = (reference.outputs(stack.topology, member, x) for member in stack.weights)
    return reference.mean_and_spread(members, with_spread)


def gains_by_stacking(stack: Stack) -> bool:
    """Whether there is a faster way for these networks than the reference's."""
    encoder = stack.topology.encoder
    is_worthwhile = isinstance(encoder, Embedding) if encoder else len(stack.weights) > _FEW_MEMBERS
    return is_worthwhile and set(stack.topology.features) <= {Feature.ENCODER}


@np.errstate(all="ignore")
def mix_outputs(stacks: Sequence[Stack], results: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """A model's mean and spread from those of each stack. A spread that was not asked for has no rows."""
    if len(results) == 1:
        return results[0]
    proportions = [stack.proportion for stack in stacks]
    means, spreads = (np.array(values, np.float64) for values in zip(*results, strict=True))
    mean = np.average(means, axis=0, weights=proportions)
    if not spreads.size:
        return mean, spreads[0]
    # The law of total variance.
    return mean, np.sqrt(np.average(spreads**2 + (means - mean) ** 2, axis=0, weights=proportions))


def _values_per_row(stack: Stack) -> int:
    """How many values the largest array of a pass has for each row, or a few times fewer."""
    return max(stack.topology.widths[0], len(stack.weights) * max(stack.topology.sizes))


def _activate_in_place(activation: Activation, sums: Floats) -> Floats:
    """As `activate`, for members by rows by neurons, which it may overwrite."""
    if activation.name == "relu":
        return sums.clip(0, np.inf, out=sums)  # In a third of the time of `np.maximum`.
    if activation.name == "silu":
        divisors = np.negative(sums)
        np.exp(divisors, out=divisors)
        divisors += 1
        return np.divide(sums, divisors, out=sums)
    return activate(activation, sums).astype(sums.dtype, copy=False)
