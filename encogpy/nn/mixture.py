"""A weighted mean of networks and ensembles that differ."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError, OptionError
from encogpy.nn.ensemble import MAX_MEMBERS, Committee, Ensemble, have_same_encoding, members_of, without
from encogpy.nn.network import FlatNetwork, topology_of
from encogpy.nn.stacked import Stack
from encogpy.nn.summary import count_of_networks, part_lines
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Flags, as_numbers

# Networks of one topology, which one engine can run in the same launches.
Part: TypeAlias = FlatNetwork | Ensemble


class Mixture(Committee):
    """The weighted mean of networks or ensembles, which may differ in their layers, activations and embeddings.

    It does all that an `Ensemble` does. As a sequence, it has the networks of all its parts in turn.

    Parameters
    ----------
    parts : iterable of FlatNetwork or Ensemble
        They need the same numbers of inputs and outputs, and the same encoding. Either all end in a softmax, or none.
        The mixture holds the parts themselves, not copies.
    weights : array, optional
        A number above 0 for each part. They are scaled to add up to 1, and are equal by default. The members of an
        ensemble share its weight equally.

    Raises
    ------
    OptionError
        If the parts do not go together, or the weights do not suit them.

    Examples
    --------
    >>> line, curve = FlatNetwork([1, 1], weights=[2, 0]), FlatNetwork([1, 8, 1], seed=0)
    >>> mixture = Mixture([line, curve], weights=[3, 1])
    >>> mixture.proportions
    (0.75, 0.25)
    >>> bool(np.allclose(mixture.predict([[1]]), 0.75 * 2 + 0.25 * curve.predict([[1]])))
    True
    """

    def __init__(self, parts: Iterable[Part], weights: ArrayLike | None = None) -> None:
        if not isinstance(parts, Iterable):
            raise OptionError(f"Expected a list of networks or ensembles, not a {type(parts).__name__}.")
        self._parts = tuple(parts)
        _require_compatible(self._parts)
        self._proportions = _as_proportions(weights, len(self._parts))
        self._members = tuple(net for part in self._parts for net in members_of(part))
        if len(self._members) > MAX_MEMBERS:
            raise OptionError(f"A mixture has at most {MAX_MEMBERS:,} networks, not {len(self._members):,}.")

    def __repr__(self) -> str:
        parts = "1 part" if len(self._parts) == 1 else f"{len(self._parts):,} parts"
        return f"<Mixture: {count_of_networks(len(self))} in {parts}>"

    def __str__(self) -> str:
        counts = [len(members_of(part)) for part in self._parts]
        return "\n".join([repr(self), *part_lines(self._proportions, counts, self._topologies())])

    @property
    def parts(self) -> tuple[Part, ...]:
        """The networks and ensembles, as they were given."""
        return self._parts

    @property
    def proportions(self) -> tuple[float, ...]:
        """The weight of each part. They add up to 1."""
        return self._proportions

    @property
    def members(self) -> tuple[FlatNetwork, ...]:
        """The networks of all the parts in turn."""
        return self._members

    @property
    def _leader(self) -> FlatNetwork:
        return members_of(self._parts[self._proportions.index(max(self._proportions))])[0]

    def copy(self) -> "Mixture":
        """Return a mixture of copies of the parts."""
        return Mixture([part.copy() for part in self._parts], self._proportions)._with_calibration_of(self)

    def _without(self, left_out: Flags) -> "Mixture":
        parts, weights = [], []
        for part, proportion, place in zip(self._parts, self._proportions, member_places(self), strict=True):
            if not left_out[place].all():
                kept = without(part, left_out[place])
                assert isinstance(kept, FlatNetwork | Ensemble)
                parts.append(kept)
                weights.append(proportion)
        return Mixture(parts, weights)

    def _topologies(self) -> list[Topology]:
        return [part.topology for part in self._parts]

    def _stacks(self) -> list[Stack]:
        pairs = zip(self._proportions, self._parts, strict=True)
        return [part._stacks()[0]._replace(proportion=proportion) for proportion, part in pairs]


def member_places(mixture: Mixture) -> list[slice]:
    """Where each part's networks stand among the mixture's."""
    counts = [len(members_of(part)) for part in mixture.parts]
    return [slice(stop - count, stop) for count, stop in zip(counts, np.cumsum(counts).tolist(), strict=True)]


def _require_compatible(parts: tuple[Part, ...]) -> None:
    if not parts:
        raise OptionError("A mixture needs one part at least.")
    first = parts[0]
    for index, part in enumerate(parts):
        if not isinstance(part, FlatNetwork | Ensemble):
            hint = " Give a TableModel's networks, or a Mixture's parts." if isinstance(part, Committee) else ""
            raise OptionError(f"A mixture's part is a FlatNetwork or an Ensemble, not a {type(part).__name__}.{hint}")
        topology_of(members_of(part)[0])  # It refuses a subclass whose code would be ignored.
        if (part.sizes[0], part.sizes[-1]) != (first.sizes[0], first.sizes[-1]):
            raise OptionError(
                f"A mixture's parts need the same inputs and outputs, but number {index} is {part.topology} and "
                f"number 0 is {first.topology}."
            )
        if (part.activations[-1].name == "softmax") != (first.activations[-1].name == "softmax"):
            raise OptionError(f"All of a mixture's parts end in a softmax or none, but numbers 0 and {index} differ.")
        if not have_same_encoding(part, first):
            raise OptionError(f"A mixture's parts need the same encoding, but number {index} has another.")


def _as_proportions(weights: ArrayLike | None, count: int) -> tuple[float, ...]:
    try:
        values = np.ones(count) if weights is None else as_numbers(weights, "weights").astype(np.float64)
    except DataError as error:
        raise OptionError(str(error)) from None
    if values.shape != (count,) or not np.all((values > 0) & np.isfinite(values)):
        raise OptionError(f"weights must list a finite number above 0 for each of {count} parts, not {weights!r}.")
    # Proportions keep their bits, so that a copy or a stored mixture gives the same answers.
    if values.max() > 1 or abs(values.sum() - 1) > 1e-14:
        values /= values.max()
        values /= values.sum()
    return tuple(values.tolist())
