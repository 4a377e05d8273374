"""The shape of a network, and where each weight stands in Encog's flat vector."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation, FlatSpotSigmoid, PerNeuron, needs_row
from encogpy.nn.encoders.encoder import Block, Encoder
from encogpy.nn.encog.wiring import Slots, Wiring
from encogpy.nn.features import Feature
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.portable import Portable

MAX_LAYERS = 10_000
MAX_WEIGHTS = 1 << 28
# How `freeze` names the encoder.
EMBEDDING = "embedding"
RISING_ACTIVATIONS = ("relu", "leaky_relu", "elu", "tanh", "sigmoid", "softplus", "exp", "linear")


class Monotonicity(NamedTuple):
    """Where an input's direction is not 0, each output moves by the product of the two as that input grows.

    Hidden neurons rise and fall in turn, and each weight keeps the sign that takes its source's direction to its
    neuron's. Rectifiers of both directions let a network bend either way.
    """

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    """The connections into one layer: a row for each of its neurons, and a column for each slot that it reads.

    The first `inputs` columns are the neurons of the layer before. In a plain network, only the bias follows.
    """

    inputs: int
    outputs: int
    activation: Activation
    offset: int
    columns: int
    first_slot: int
    first_source: int

    @property
    def weight_count(self) -> int:
        return self.outputs * self.columns

    @property
    def neurons(self) -> slice:
        return slice(self.first_slot, self.first_slot + self.outputs)

    @property
    def sources(self) -> slice:
        return slice(self.first_source, self.first_source + self.columns)

    def matrix(self, weights: NDArray[Any]) -> NDArray[Any]:
        """Return this layer's part of a vector in weight order, as a view."""
        return weights[self.offset : self.offset + self.weight_count].reshape(self.outputs, self.columns)


@dataclass(frozen=True)
class Topology(Portable):
    """Layer sizes, input first, and the activation of each layer after the input.

    `missing_bits` has a bit for each weight whose link does not exist, or is empty. With an `encoder`, the first
    layer reads its features, and its parameters follow the layers' weights. Only the topology that a trainer makes for
    its engine has anything `frozen`: the indices of layers, and EMBEDDING. Only that has `unknowns`: the parameters of
    equations, which follow the layers' weights.
    """

    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]
    wiring: Wiring
    missing_bits: bytes = b""
    encoder: Encoder | None = None
    monotonicity: Monotonicity | None = None
    frozen: frozenset[int | str] = frozenset()
    unknowns: int = 0

    def __post_init__(self) -> None:
        if len(self.sizes) > MAX_LAYERS:
            raise OptionError(f"A network has at most {MAX_LAYERS:,} layers, not {len(self.sizes):,}.")
        if max(self.sizes) > MAX_WEIGHTS:
            raise OptionError(f"A network has at most {MAX_WEIGHTS:,} weights, and one layer has more neurons.")
        if self.weight_count > MAX_WEIGHTS:
            raise OptionError(f"A network has at most {MAX_WEIGHTS:,} weights, not {self.weight_count:,}.")
        for size, activation in zip(self.sizes[1:], self.activations, strict=True):
            if isinstance(activation, PerNeuron) and len(activation.neurons) != size:
                raise OptionError(f"{activation} is for {len(activation.neurons)} neurons, and its layer has {size}.")
        if self.monotonicity:
            self._require_monotonic(self.monotonicity)

    def _require_monotonic(self, monotonicity: Monotonicity) -> None:
        *hidden, last = self.activations
        elementwise = hidden if last.name == "softmax" else self.activations
        if falling := [activation for activation in elementwise if activation.name not in RISING_ACTIVATIONS]:
            names = ", ".join(RISING_ACTIVATIONS)
            raise OptionError(f"A monotonic model needs an activation that never falls, not {falling[0]}: {names}.")
        has_classes = last.name == "softmax" and sorted(monotonicity.outputs) != [-1, 1]
        if has_classes or not self.is_stack:
            raise OptionError("This network's layers cannot be monotonic.")
        if self.encoder:
            self.encoder.directions(np.array(monotonicity.inputs))

    def __str__(self) -> str:
        return "-".join(map(str, self.sizes))

    @property
    def widths(self) -> tuple[int, ...]:
        """The sizes as the layers see them."""
        return (self.encoder.width, *self.sizes[1:]) if self.encoder else self.sizes

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The parameters that follow the layers' weights."""
        if self.unknowns:
            return (Block("unknowns", (self.unknowns,), decays=False),)
        return self.encoder.blocks if self.encoder else ()

    @property
    def table_size(self) -> int:
        """How many of the weights, at the end, are an encoder's table."""
        return self.encoder.parameter_count if self.encoder and self.encoder.table else 0

    @property
    def takes_missing_values(self) -> bool:
        """Whether an input may be NaN."""
        return self.encoder is not None and self.encoder.takes_missing_values

    @cached_property
    def slots(self) -> Slots:
        return Slots(self.widths, self.wiring)

    @cached_property
    def _columns(self) -> list[int]:
        slots = self.slots
        return [slots.total - start for start in slots.starts[:-1]] if self.wiring.shortcut else slots.counts[:-1]

    @cached_property
    def weight_count(self) -> int:
        return self.layer_weight_count + sum(block.size for block in self.blocks)

    @property
    def layer_weight_count(self) -> int:
        return sum(outputs * columns for outputs, columns in zip(self.sizes[1:], self._columns, strict=True))

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """The layers in the order of the forward pass. Their weights lie in the opposite order."""
        layers = []
        offset = self.layer_weight_count
        starts = self.slots.starts
        widths = self.widths
        for index, (columns, activation) in enumerate(zip(self._columns, self.activations, strict=True)):
            inputs, outputs = widths[index : index + 2]
            offset -= outputs * columns
            layers.append(Layer(inputs, outputs, activation, offset, columns, starts[index + 1], starts[index]))
        return tuple(layers)

    @property
    def input_slots(self) -> slice:
        return slice(self.slots.starts[0], self.slots.starts[0] + self.widths[0])

    @property
    def is_recurrent(self) -> bool:
        return self.wiring.context is not None

    @property
    def features(self) -> list[Feature]:
        """What makes this more than a plain stack of dense layers. Missing links do not."""
        found = {
            Feature.ENCODER: self.encoder is not None,
            Feature.CONTEXT: self.is_recurrent,
            Feature.SHORTCUT: self.wiring.shortcut,
            Feature.OTHER_BIAS: any(bias != 1 for bias in self.wiring.biases[:-1]),
            Feature.PER_NEURON: any(isinstance(a, PerNeuron) for a in self.activations),
            Feature.COMPETITIVE: any(needs_row(a) and a.name != "softmax" for a in self.activations),
        }
        return [feature for feature, present in found.items() if present]

    @cached_property
    def is_stack(self) -> bool:
        """Whether each layer reads just the one before, and a bias of 1."""
        return not {Feature.CONTEXT, Feature.SHORTCUT, Feature.OTHER_BIAS} & set(self.features)

    @cached_property
    def missing(self) -> Integers:
        """The indices of the weights whose links do not exist. They are always 0."""
        return np.flatnonzero(np.unpackbits(np.frombuffer(self.missing_bits, np.uint8))[: self.weight_count])

    def freezing(self, layers: frozenset[int | str]) -> "Topology":
        """The network that training sees with these layers frozen. Negative indices count from the output."""
        count = len(self.layers)
        if wrong := [layer for layer in layers if isinstance(layer, int) and not -count <= layer < count]:
            raise OptionError(f"Layer {wrong[0]} cannot be frozen: the {self} network has layers 0 to {count - 1}.")
        if EMBEDDING in layers and not self.encoder:
            raise OptionError("This network has no embedding to freeze.")
        topology = replace(self, frozen=frozenset(x % count if isinstance(x, int) else x for x in layers))
        if not (topology.encoder_learns or any(map(topology.learns, range(count)))):
            raise OptionError("Every layer is frozen, which leaves nothing to train.")
        return topology if layers else self

    def learns(self, index: int) -> bool:
        """Whether training moves the weights of this layer."""
        return index not in self.frozen

    @property
    def encoder_learns(self) -> bool:
        return bool(self.encoder and self.encoder.parameter_count) and EMBEDDING not in self.frozen

    @property
    def lowest_to_learn(self) -> int:
        """The index of the layer at which the way down can end."""
        return 0 if self.encoder_learns else next(filter(self.learns, range(len(self.layers))))

    @cached_property
    def frozen_weights(self) -> Integers:
        """The indices of the weights that are frozen."""
        spans = [(self.layer_weight_count, self.weight_count)] * (EMBEDDING in self.frozen)
        frozen = (layer for index, layer in enumerate(self.layers) if not self.learns(index))
        spans += [(layer.offset, layer.offset + layer.weight_count) for layer in frozen]
        return np.concatenate([np.arange(*span) for span in [(0, 0), *spans]])

    @cached_property
    def fixed(self) -> Integers:
        """The indices of the weights that training leaves alone: the frozen ones, and those of missing links."""
        return np.concatenate([self.frozen_weights, self.missing])

    def lacking(self, missing: Flags) -> "Topology":
        return replace(self, missing_bits=np.packbits(missing).tobytes() if missing.any() else b"")

    def links(self) -> Flags:
        """For each weight, whether its link exists."""
        exists = np.ones(self.weight_count, np.bool_)
        exists[self.missing] = False
        return exists

    def with_flat_spot(self, flat_spot: float, on_output: bool) -> "Topology":
        """The network that training sees under Encog's flat-spot term."""
        count = len(self.activations) - (not on_output) if flat_spot else 0
        changed = (FlatSpotSigmoid(flat_spot) if a.name == "sigmoid" else a for a in self.activations[:count])
        return replace(self, activations=(*changed, *self.activations[count:])) if count else self

    @property
    def operations_per_row(self) -> int:
        """Floating-point operations in the products of a forward and a backward pass."""
        products = sum(layer.outputs * max(layer.inputs, layer.columns - 1) for layer in self.layers)
        return 6 * products - 2 * self.widths[0] * self.sizes[1]

    def bias_of(self, layer: Layer) -> tuple[int, float] | None:
        """The column of a layer's bias weights and the value that they multiply, if it has any."""
        if self.wiring.shortcut:
            return layer.columns - 1, 1.0
        value = self._bias_by_start[layer.first_source]
        return None if value is None else (layer.inputs, value)

    @cached_property
    def _bias_by_start(self) -> dict[int, float | None]:
        return dict(zip(self.slots.starts, self.wiring.biases, strict=True))

    def affine(self, layer: Layer, weights: Floats) -> tuple[Floats, Floats]:
        """A layer's weights from the neurons that it reads, and what its bias adds. Context is left out."""
        matrix = layer.matrix(weights)
        bias = self.bias_of(layer)
        neurons = layer.columns - 1 if self.wiring.shortcut else layer.inputs
        return matrix[:, :neurons], matrix[:, bias[0]] * bias[1] if bias else np.zeros(layer.outputs)

    def signs(self) -> NDArray[np.int8]:
        """For each weight, the sign that monotonicity holds it to, or 0."""
        signs = np.zeros(self.weight_count, np.int8)
        if not self.monotonicity:
            return signs
        sources = np.array(self.monotonicity.inputs)
        if self.encoder:
            sources, held = self.encoder.directions(sources)
            for name, block_signs in held.items():
                self.encoder.parameters(signs)[name][...] = block_signs
        for layer in self.layers:
            directions = np.resize(self.monotonicity.outputs if layer is self.layers[-1] else (1, -1), layer.outputs)
            layer.matrix(signs)[:, :-1], sources = np.outer(directions, sources), directions
        return signs

    def penalised(self) -> Flags:
        """For each weight, whether decay, L1 and L2 apply to it. They spare biases, some blocks and frozen weights."""
        penalised = self._by_weight([block.decays for block in self.blocks], of_layers=True)
        for layer in self.layers:
            if bias := self.bias_of(layer):
                layer.matrix(penalised)[:, bias[0]] = False
        penalised[self.frozen_weights] = False
        return penalised

    def rates(self) -> Floats:
        """For each weight, how much faster than the layers' it learns under a rule that `uses_block_rates`."""
        return self._by_weight([block.rate for block in self.blocks], of_layers=1.0)

    def _by_weight(self, of_blocks: list[Any], of_layers: float) -> NDArray[Any]:
        """Spread a value for each block, and one for all the layers, over the weights."""
        return np.repeat([of_layers, *of_blocks], [self.layer_weight_count, *(block.size for block in self.blocks)])
