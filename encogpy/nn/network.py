"""The network that users hold."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError, OptionError
from encogpy.nn.activations import Activation, as_activation
from encogpy.nn.encoders.encoder import Encoder
from encogpy.nn.encog.wiring import Wiring
from encogpy.nn.first_weights import draw_layers
from encogpy.nn.predictor import Predictor
from encogpy.nn.preprocessor import Preprocessor
from encogpy.nn.stacked import Stack
from encogpy.nn.topology import Monotonicity, Topology
from encogpy.nn.weight_store import WeightStore
from encogpy.support.arrays import Floats, all_finite, as_numbers
from encogpy.support.checks import whole_number
from encogpy.support.subclasses import require_no_override

# Trainers, ensembles and files go to the layers and weights themselves, and not through these.
_READ_DIRECTLY = ("predict", "weights", "sizes", "activations", "embedding")


class FlatNetwork(Predictor):
    """A dense network, held as one weight vector and Encog's tables.

    Parameters
    ----------
    sizes : iterable of int
        The neurons in each layer, input first.
    activation : str, Activation or a list of them
        That of every hidden layer, or one for each.
    output : str or Activation
        The last layer's activation.
    seed : int, optional
        For the first weights. They come from He's normal distribution before a rectifier, are drawn as in SIREN
        around a sine, and come from Glorot's uniform distribution elsewhere.
    weights : array, optional
        The first weights themselves, in Encog's order.
    encoding : Encoding, optional
        That of a model from `encogpy.fit`, so that the network takes the same tables.
    embedding : Embedding, optional
        An encoder of the inputs. `sizes[0]` is still the number of columns, and the encoder's parameters follow the
        layers' in `weights`.
    context : {"elman", "jordan"}, optional
        Makes one of Encog's recurrent networks, which take their rows as one sequence.

    Raises
    ------
    OptionError
        If an argument is out of range, or does not suit another.
    DataError
        If there are too many or too few `weights`, or one is not finite.

    Examples
    --------
    >>> net = FlatNetwork([21, 16, 3], activation="relu", output="softmax", seed=0)
    >>> net.weights.shape, net.predict(np.ones((5, 21))).shape
    ((403,), (5, 3))
    """

    _encoding: Preprocessor | None = None
    _settings: Mapping[str, str] = {}

    def __init__(
        self,
        sizes: Iterable[int],
        *,
        activation: str | Activation | Iterable[str | Activation] = "tanh",
        output: str | Activation = "linear",
        seed: int | None = None,
        weights: ArrayLike | None = None,
        encoding: Preprocessor | None = None,
        embedding: Encoder | None = None,
        context: str | None = None,
    ) -> None:
        listed = list(sizes) if isinstance(sizes, Iterable) else []
        if len(listed) < 2:
            raise OptionError(f"sizes must list the inputs, any hidden layers and the outputs, not {sizes!r}.")
        widths = tuple(whole_number("A layer's size", size, at_least=1) for size in listed)
        activations = (*_hidden(activation, len(widths) - 2), as_activation(output))
        if context is not None and embedding is not None:
            raise OptionError("A network with a context cannot have an embedding too.")
        wiring = Wiring.usual(len(widths)) if context is None else Wiring.recurrent(widths, context)
        self._topology = Topology(widths, activations, wiring, encoder=_checked_encoder(embedding, widths[0]))
        self._store = WeightStore(np.zeros(self._topology.weight_count))
        self.encoding = encoding
        if weights is None:
            random = np.random.default_rng(None if seed is None else whole_number("seed", seed, at_least=0))
            draw_layers(self._topology, self.weights, random)
            if embedding:
                embedding.draw(embedding.parameters(self.weights), random)
        else:
            self.weights = weights

    def __repr__(self) -> str:
        *hidden, output = (a if a.parameters else a.name for a in self.activations)
        text = f"FlatNetwork({list(self.sizes)}, activation={hidden}, output={output!r})"
        extra = next(iter(self._topology.features), "missing links" if self._topology.missing_bits else "")
        return f"<{text} with {extra}>" if extra else text

    def _advice_on(self, name: str) -> str:
        return "The layers are arguments of FlatNetwork, and the options of training those of Trainer."

    @property
    def weights(self) -> Floats:
        """The float64 weights in Encog's order. Edit them in place, or assign new ones.

        The weight of a link that is missing stays 0, whatever is written to it.
        """
        return self._without_missing(self._store.lend())

    @weights.setter
    def weights(self, values: ArrayLike) -> None:
        array = as_numbers(values, "weights")
        if array.shape != (self._topology.weight_count,):
            raise DataError(
                f"A {self._topology} network takes a vector of {self._topology.weight_count} weights, "
                f"not an array of shape {array.shape}."
            )
        require_finite_weights(array)
        self.weights[:] = array

    def _without_missing(self, weights: Floats) -> Floats:
        if self._topology.missing_bits:
            weights[self._topology.missing] = 0
        return weights

    @property
    def topology(self) -> Topology:
        """The layers, their activations and their wiring, without the weights."""
        return self._topology

    @property
    def sizes(self) -> tuple[int, ...]:
        """The neurons in each layer, input first."""
        return self._topology.sizes

    @property
    def activations(self) -> tuple[Activation, ...]:
        """The activation of each hidden layer, and last the output's."""
        return self._topology.activations

    @property
    def encoding(self) -> Preprocessor | None:
        """How columns become inputs and outputs. None means that they are used as they stand."""
        return self._encoding

    @encoding.setter
    def encoding(self, encoding: Preprocessor | None) -> None:
        if encoding is not None:
            if not isinstance(encoding, Preprocessor):
                raise OptionError(f"Expected another model's encoding, not a {type(encoding).__name__}.")
            inputs, outputs = encoding.widths
            if (inputs, outputs) != (self.sizes[0], self.sizes[-1]):
                raise OptionError(
                    f"This encoding needs {inputs} inputs and {outputs} outputs, but the network is {self._topology}."
                )
            if encoding.classes is not None and self.activations[-1].name != "softmax":
                raise OptionError("This encoding has classes, so the network needs output='softmax'.")
        self._encoding = encoding

    @property
    def embedding(self) -> Encoder | None:
        """The encoder of the inputs, if there is one."""
        return self._topology.encoder

    @property
    def layer_feed_counts(self) -> list[int]:
        """Encog's table of the neurons in each layer, output first."""
        return list(reversed(self._topology.widths))

    @property
    def layer_counts(self) -> list[int]:
        """Encog's table of the slots in each layer, output first: its neurons, and any bias and context."""
        return self._topology.slots.counts[::-1]

    @property
    def layer_index(self) -> list[int]:
        """Encog's table of where each layer starts among all slots, output first."""
        return self._topology.slots.starts[::-1]

    @property
    def weight_index(self) -> list[int]:
        """Encog's table of where the weights into each layer start, output first, then the weight count."""
        return [*(layer.offset for layer in reversed(self._topology.layers)), self._topology.layer_weight_count]

    def copy(self) -> "FlatNetwork":
        """Return a network with the same layers and its own copy of the weights."""
        network = network_of(self._topology, current_weights(self), self._encoding, self._settings)
        return network._with_calibration_of(self)

    def _finite_weights(self) -> Floats:
        weights = current_weights(self)
        version = self._store.version
        if version is None or version != self._store.finite_version:
            require_finite_weights(weights)
            self._store.finite_version = version
        return weights

    def _topologies(self) -> list[Topology]:
        return [self._topology]

    def _revisions(self) -> list[object]:
        if self._topology.missing_bits:
            current_weights(self)  # It undoes what was written to missing links.
        return [self._store.revision()]

    def _stacks(self) -> list[Stack]:
        return [Stack(1.0, self._topology, self._finite_weights()[None])]


def _checked_encoder(embedding: Encoder | None, columns: int) -> Encoder | None:
    if embedding is None:
        return None
    if not isinstance(embedding, Encoder):
        raise OptionError(f"Expected an Embedding, not a {type(embedding).__name__}. Use Embedding(x).")
    embedding.require_suitable(columns)
    return embedding


def _hidden(activation: str | Activation | Iterable[str | Activation], count: int) -> list[Activation]:
    if isinstance(activation, str) or not isinstance(activation, Iterable):
        return [as_activation(activation)] * count
    listed = [as_activation(item) for item in activation]
    if len(listed) != count:
        raise OptionError(
            f"activation lists {len(listed)} functions for {count} hidden layers. "
            "Give one for each hidden layer; the last layer's goes in `output`."
        )
    return listed


def topology_of(network: FlatNetwork) -> Topology:
    """The topology of what a user gave as a network, which is refused if it is none."""
    if not isinstance(network, FlatNetwork):
        raise OptionError(f"Expected a FlatNetwork, not a {type(network).__name__}.")
    require_no_override(network, "network", _READ_DIRECTLY, "Put that code in a method of another name.")
    return network.topology


def current_weights(network: FlatNetwork) -> Floats:
    """The weights, for reading only. Unlike `network.weights`, this makes no trainer look for edits afterwards."""
    return network._without_missing(network._store.current())


def weight_store_of(network: FlatNetwork) -> WeightStore:
    """Where a trainer leaves new weights, and learns of the user's edits."""
    return network._store


def file_settings_of(network: FlatNetwork) -> Mapping[str, str]:
    """The settings of an Encog or FANN file that change no output, kept to be written back."""
    return network._settings


def network_of(
    topology: Topology, weights: Floats, encoding: Preprocessor | None = None, settings: Mapping[str, str] | None = None
) -> FlatNetwork:
    """A network of any topology, with a copy of these weights."""
    network = FlatNetwork.__new__(FlatNetwork)
    network._topology, network._settings = topology, settings or {}
    network._store = WeightStore(np.zeros(topology.weight_count))
    network.encoding, network.weights = encoding, weights
    return network


def made_monotonic(network: FlatNetwork, monotonicity: Monotonicity | None) -> FlatNetwork:
    """A network with these weights, turned to the signs that they will keep."""
    if monotonicity is None:
        return network
    topology = replace(network.topology, monotonicity=monotonicity)
    signs = topology.signs()
    weights = current_weights(network)
    return network_of(topology, np.where(signs, signs * np.abs(weights), weights), network.encoding)


def require_finite_weights(weights: Floats) -> None:
    """Refuse a vector of weights, or members by weights, that has a NaN or an infinity."""
    if not all_finite(weights):
        place = np.unravel_index(np.argmin(np.isfinite(weights)), weights.shape)
        whose = f" of member {place[0]}" if weights.ndim > 1 and len(weights) > 1 else ""
        raise DataError(f"Weight {place[-1]}{whose} is {weights[place]}. A network's weights must be finite.")
