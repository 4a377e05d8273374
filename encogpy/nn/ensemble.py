"""Networks of one shape that predict together."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation
from encogpy.nn.encoders.embedding import Embedding
from encogpy.nn.network import (
    FlatNetwork,
    require_finite_weights,
    topology_of,
)
from encogpy.nn.predictor import Predictor
from encogpy.nn.preprocessor import Preprocessor
from encogpy.support.arrays import Flags, Floats
from encogpy.support.attributes import Guarded

# A launch has a group index for each member, and NVIDIA's stops at 65,535.
MAX_MEMBERS = 65_535


class Ensemble(Predictor, Guarded):
    """The mean of several networks with the same layers. It holds the networks themselves, not copies.

    >>> ensemble = Ensemble(FlatNetwork([4, 8, 1], seed=seed) for seed in range(5))
    >>> len(ensemble), ensemble[0].sizes
    (5, (4, 8, 1))
    """

    def __init__(self, nets: Iterable[FlatNetwork]) -> None:
        if not isinstance(nets, Iterable):
            raise OptionError(f"Expected a list of networks, not a {type(nets).__name__}.")
        self._members = tuple(nets)
        if not 1 <= len(self._members) <= MAX_MEMBERS:
            raise OptionError(f"An ensemble has from 1 to {MAX_MEMBERS:,} networks, not {len(self._members):,}.")
        first = self._members[0]
        self._topology = topology_of(first)
        for index, net in enumerate(self._members):
            if topology_of(net) != self._topology:
                raise OptionError(
                    f"An ensemble's networks need the same layers, activations and embedding, but number {index} is "
                    f"{net!r} and number 0 is {first!r}."
                )
            if net.encoding is not first.encoding and net.encoding != first.encoding:
                raise OptionError(f"An ensemble's networks need the same encoding, but number {index} has another.")

    def __repr__(self) -> str:
        return f"<Ensemble: {len(self)} of {self._members[0]!r}>"

    def _advice_on(self, name: str) -> str:
        return "Set the weights or the encoding of each of its members, or make a new Ensemble."

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[FlatNetwork]:
        return iter(self._members)

    def __getitem__(self, index: int) -> FlatNetwork:
        return self._members[index]

    @property
    def members(self) -> tuple[FlatNetwork, ...]:
        return self._members

    @property
    def sizes(self) -> tuple[int, ...]:
        """The neurons in each layer, input first."""
        return self._members[0].sizes

    @property
    def activations(self) -> tuple[Activation, ...]:
        """The activation of each hidden layer, and last the output's."""
        return self._members[0].activations

    @property
    def encoding(self) -> Preprocessor | None:
        """How columns become inputs and outputs. None means that they are used as they stand."""
        return self._members[0].encoding

    @property
    def embedding(self) -> Embedding | None:
        """The input stage, if there is one. Each member has its own parameters for it."""
        return self._members[0].embedding

    def copy(self) -> "Ensemble":
        """Return an ensemble of copies of the networks."""
        twin = Ensemble(net.copy() for net in self._members)
        return twin._knowing(self)

    def _finite_weights(self) -> Floats:
        weights = weights_of(self)
        require_finite_weights(weights)
        return weights

    def predict(self, x: Any) -> Floats:
        """Return the mean of the members' outputs, computed on the host in float64."""
        return self._predicted(self._in_range(self._encoded(x)))

    def predict_spread(self, x: Any) -> Floats:
        """Return the standard deviation of the members' outputs.

        It shows where the data leaves the model open. It leaves out the noise, so it is no prediction interval.
        """
        return self._spread_in_own_units(*self.encoded_outputs(self._encoded(x), with_spread=True))

    def _each_weights(self) -> Iterable[Floats]:
        return (net._finite_weights()[0] for net in self._members)


Model: TypeAlias = FlatNetwork | Ensemble


def members_of(model: Model) -> tuple[FlatNetwork, ...]:
    if not isinstance(model, FlatNetwork | Ensemble):
        raise OptionError(f"Expected a FlatNetwork or an Ensemble, not a {type(model).__name__}.")
    return model.members if isinstance(model, Ensemble) else (model,)


def without(model: Model, left_out: Flags) -> Model:
    """The model, less some of its members."""
    if not left_out.any():
        return model
    return Ensemble(net for net, is_left_out in zip(members_of(model), left_out, strict=True) if not is_left_out)


def weights_of(model: Model) -> Floats:
    """A copy of the weights, as members by weights."""
    return np.array([net._weights for net in members_of(model)])
