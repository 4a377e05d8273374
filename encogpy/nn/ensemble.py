"""Networks that predict together, and the ensemble, in which they have one shape."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from encogpy.errors import DataError, OptionError
from encogpy.nn.activations import Activation
from encogpy.nn.encoders.encoder import Encoder
from encogpy.nn.exposures import at_exposures
from encogpy.nn.network import FlatNetwork, current_weights, require_finite_weights, topology_of
from encogpy.nn.predictor import Predictor, decode_spread, encode_inputs, exposures_of, host_outputs, padded
from encogpy.nn.preprocessor import Preprocessor
from encogpy.nn.stacked import Stack
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Flags, Floats

# A launch has a group index for each member, and NVIDIA's stops at 65,535.
MAX_MEMBERS = 65_535


class Committee(Predictor):
    """A model that holds networks, and is a sequence of them."""

    @property
    @abstractmethod
    def members(self) -> tuple[FlatNetwork, ...]:
        """The networks themselves, not copies."""

    @abstractmethod
    def copy(self) -> "Committee":
        """Return a model of the same kind, with copies of the networks."""

    @abstractmethod
    def _without(self, left_out: Flags) -> "Committee":
        """The model less some of its members, of which one at least is left."""

    @property
    def _leader(self) -> FlatNetwork:
        """The member whose layers stand for all."""
        return self.members[0]

    def _revisions(self) -> list[object]:
        return [revision for net in self.members for revision in net._revisions()]

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[FlatNetwork]:
        return iter(self.members)

    def __getitem__(self, index: int) -> FlatNetwork:
        return self.members[index]

    def _advice_on(self, name: str) -> str:
        return f"Set the weights or the encoding of each of its members, or make a new {type(self).__name__}."

    @property
    def sizes(self) -> tuple[int, ...]:
        """The neurons in each layer, input first. A mixture's are those of its heaviest part."""
        return self._leader.sizes

    @property
    def activations(self) -> tuple[Activation, ...]:
        """The activation of each hidden layer, and last the output's. A mixture's are those of its heaviest part."""
        return self._leader.activations

    @property
    def embedding(self) -> Encoder | None:
        """The input encoder, if there is one. A mixture's is that of its heaviest part."""
        return self._leader.embedding

    @property
    def encoding(self) -> Preprocessor | None:
        """How columns become inputs and outputs. None means that they are used as they stand."""
        return self._leader.encoding

    def predict_spread(self, x: Any) -> Floats:
        """Return the standard deviation of the members' outputs, each counted as it is in `predict`.

        It shows where the data leaves the model open. It leaves out the noise, so it is no prediction interval.

        Parameters
        ----------
        x : array or DataFrame
            As for `predict`.

        Returns
        -------
        ndarray
            Rows by outputs, in the units of `predict`.

        Raises
        ------
        DataError
            If `x` does not suit the model, or a weight or an output is not finite.
        """
        spread = decode_spread(self, *host_outputs(self, encode_inputs(self, x), with_spread=True))
        return at_exposures(spread, exposures_of(self, x))


Model: TypeAlias = FlatNetwork | Committee


class Ensemble(Committee):
    """The mean of several networks with the same layers.

    Parameters
    ----------
    nets : iterable of FlatNetwork
        From 1 to 65,535 networks with the same layers, activations, embedding and encoding. The ensemble holds the
        networks themselves, not copies. A `Mixture` takes networks that differ.

    Raises
    ------
    OptionError
        If there are no networks or too many, or they differ.

    Examples
    --------
    >>> ensemble = Ensemble(FlatNetwork([4, 8, 1], seed=seed) for seed in range(5))
    >>> len(ensemble), ensemble[0].sizes, ensemble.predict([[0, 1, 2, 3]]).shape
    (5, (4, 8, 1), (1, 1))
    """

    def __init__(self, nets: Iterable[FlatNetwork]) -> None:
        if not isinstance(nets, Iterable):
            raise OptionError(f"Expected a list of networks, not a {type(nets).__name__}.")
        # A table model of one network stands for that network.
        self._members = tuple(net[0] if isinstance(net, Committee) and len(net) == 1 else net for net in nets)
        if not 1 <= len(self._members) <= MAX_MEMBERS:
            raise OptionError(f"An ensemble has from 1 to {MAX_MEMBERS:,} networks, not {len(self._members):,}.")
        first = self._members[0]
        for index, net in enumerate(self._members):
            if topology_of(net) != first.topology:
                raise OptionError(
                    f"An ensemble's networks need the same layers, activations and embedding, but number {index} is "
                    f"{net!r} and number 0 is {first!r}. A Mixture takes networks that differ."
                )
            if not have_same_encoding(net, first):
                raise OptionError(f"An ensemble's networks need the same encoding, but number {index} has another.")

    def __repr__(self) -> str:
        return f"<Ensemble: {len(self)} of {self._members[0]!r}>"

    @property
    def members(self) -> tuple[FlatNetwork, ...]:
        """The networks themselves, not copies."""
        return self._members

    @property
    def topology(self) -> Topology:
        """The members' layers, activations and wiring, without the weights."""
        return self._leader.topology

    def copy(self) -> "Ensemble":
        """Return an ensemble of copies of the networks."""
        return Ensemble(net.copy() for net in self._members)._with_calibration_of(self)

    def _without(self, left_out: Flags) -> "Ensemble":
        return Ensemble(net for net, is_left_out in zip(self._members, left_out, strict=True) if not is_left_out)

    def _topologies(self) -> list[Topology]:
        return [self.topology]

    def _stacks(self) -> list[Stack]:
        try:
            return [Stack(1.0, self.topology, [net._finite_weights() for net in self._members])]
        except DataError:
            require_finite_weights(weights_of(self))  # Its message names the member.
            raise


def have_same_encoding(model: Model, other: Model) -> bool:
    """Whether the two take the same tables in the same way."""
    return model.encoding is other.encoding or model.encoding == other.encoding


def members_of(model: Model) -> tuple[FlatNetwork, ...]:
    """The networks of what a user gave as a model, which is refused if it is none."""
    if not isinstance(model, FlatNetwork | Committee):
        raise OptionError(
            f"Expected a FlatNetwork or an Ensemble, or a Mixture or a TableModel, not a {type(model).__name__}."
        )
    return model.members if isinstance(model, Committee) else (model,)


def without(model: Model, left_out: Flags) -> Model:
    """The model, less some of its members."""
    return model._without(left_out) if isinstance(model, Committee) and left_out.any() else model


def weights_of(model: Model) -> Floats:
    """A copy of the weights, as members by weights. In a mixture, the rows of the smaller networks end in zeros."""
    return padded([current_weights(net) for net in members_of(model)])
