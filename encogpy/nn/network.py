"""The network that users hold."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError, OptionError
from encogpy.nn import reference
from encogpy.nn.activations import TRACED, Activation, ActivationLike, as_activation
from encogpy.nn.encoders.encoder import Encoder
from encogpy.nn.encog.wiring import Wiring
from encogpy.nn.first_weights import draw_layers
from encogpy.nn.layer_view import LayerView
from encogpy.nn.predictor import Predictor, encode_inputs, finite_outputs
from encogpy.nn.preprocessor import Preprocessor
from encogpy.nn.stacked import Stack
from encogpy.nn.topology import Monotonicity, Topology
from encogpy.nn.weight_store import WeightStore
from encogpy.support.arrays import Floats, all_finite, as_numbers
from encogpy.support.checks import whole_number
from encogpy.support.subclasses import require_no_override

if TYPE_CHECKING:
    import torch

# Trainers, ensembles and files go to the layers and weights themselves, and not through these.
_READ_DIRECTLY = ("predict", "weights", "sizes", "activations", "embedding")


class FlatNetwork(Predictor):
    """A dense network, held as one weight vector and Encog's tables.

    Parameters
    ----------
    sizes : iterable of int
        The neurons in each layer, input first.
    activation : str, Activation, callable or a list of them
        That of every hidden layer, or one for each. A callable is your own elementwise NumPy function of the sums.
    output : str, Activation or callable
        The last layer's activation.
    seed : int, optional
        For the first weights. They come from He's normal distribution before a rectifier, are drawn as in SIREN
        around a sine, and come from Glorot's uniform distribution elsewhere.
    weights : array, optional
        The first weights themselves, in Encog's order.
    encoding : Encoding, optional
        That of a model from `encogpy.fit`, so that the network takes the same tables.
    embedding : Embedding, HashGrid or FourierFeatures, optional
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
        activation: ActivationLike | Iterable[ActivationLike] = "tanh",
        output: ActivationLike = "linear",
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
        *hidden, output = (a if a.parameters or a.name == TRACED else a.name for a in self.activations)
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
    def layers(self) -> tuple[LayerView, ...]:
        """Each layer's `weights`, as outputs by inputs, its `biases` and its `activation`, input side first.

        The arrays are views of `weights`, so an edit of either is one of the network.
        """
        return tuple(LayerView(self._topology, index, lambda: self.weights) for index in range(len(self.sizes) - 1))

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
            if encoding.is_multilabel and self.activations[-1].name != "sigmoid":
                raise OptionError("This encoding has yes-or-no targets, so the network needs output='sigmoid'.")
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

    def predict(self, x: Any, *, layer: int | None = None) -> Floats:
        """Return the network's outputs or those of one layer, computed on the host in float64.

        Parameters
        ----------
        x : array or DataFrame
            Rows by inputs. With an encoding, these are the original columns, which a DataFrame gives by name.
            A recurrent network takes the rows in order, and starts every call from its stored context.
        layer : int, optional
            An index into `layers`. The result is then that layer's outputs, which no encoding turns into other units.

        Returns
        -------
        ndarray
            Rows by outputs. With an encoding they are in the targets' own units, or are class probabilities.

        Raises
        ------
        DataError
            If `x` does not suit the network, or a weight or an output is not finite.
        OptionError
            If there is no such layer.

        Examples
        --------
        >>> eg.FlatNetwork([2, 1], weights=[1, 2, 10]).predict([[1, 1], [0, 3]]).tolist()
        [[13.0], [16.0]]
        >>> eg.FlatNetwork([2, 8, 1], seed=0).predict([[1, 1]], layer=0).shape
        (1, 8)
        """
        if layer is None:
            return super().predict(x)
        count = len(self.sizes) - 1
        index = whole_number("layer", layer, at_least=-count, at_most=count - 1)
        return finite_outputs(reference.outputs(self._topology, self._finite_weights(), encode_inputs(self, x), index))

    def vjp(
        self, x: Any, cotangent: ArrayLike, device: Any = "auto", *, precision: str = "float32", engine: str = "auto"
    ) -> tuple[Floats, Floats]:
        """Return the derivatives of sum(cotangent · predict(x)), by the weights and by x.

        With a loss's derivatives by the outputs as the cotangent, they are that loss's.

        Parameters
        ----------
        x : array or DataFrame
            As for `predict`.
        cotangent : array
            Rows by outputs.
        device, precision, engine
            As for `encogpy.predict`. With "auto", a job too small to repay a device runs on the host in float64.

        Returns
        -------
        by_weights : ndarray
            In the order of `weights`.
        by_inputs : ndarray
            Rows by inputs. With an encoding, `encoding.numeric_inputs` names the columns.

        Raises
        ------
        DataError
            If the arrays do not suit the network, or a derivative overflows.
        OptionError
            If the network is recurrent, or the engine cannot run it.

        Examples
        --------
        >>> by_weights, by_inputs = eg.FlatNetwork([2, 1], weights=[1, 2, 10]).vjp([[3, 4]], [[1]])
        >>> by_weights.tolist(), by_inputs.tolist()
        ([3.0, 4.0, 1.0], [[1.0, 2.0]])
        """
        from encogpy.training.cotangents import vjp  # The engines know networks, so this cannot stand at the top.

        return vjp(self, x, cotangent, device, precision, engine)

    def to_torch(self, dtype: Any = None) -> "torch.nn.Sequential":
        """Return a `torch.nn.Sequential` of linear layers and activations, with a copy of the weights.

        Parameters
        ----------
        dtype : torch.dtype, optional
            The default is PyTorch's, which is float32 unless you have changed it.

        Returns
        -------
        torch.nn.Sequential
            It gives what `predict` does, to rounding.

        Raises
        ------
        OptionError
            If PyTorch is not installed, or the network has an encoding, an encoder or Encog's other wiring.
        """
        from encogpy.nn.doors.pytorch import to_torch  # It makes networks too.

        return to_torch(self, dtype)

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
        raise OptionError(
            f"Expected an Embedding, not a {type(embedding).__name__}. Use Embedding(x), HashGrid(x) or "
            "FourierFeatures(x)."
        )
    embedding.require_suitable(columns)
    return embedding


def _hidden(activation: ActivationLike | Iterable[ActivationLike], count: int) -> list[Activation]:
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
