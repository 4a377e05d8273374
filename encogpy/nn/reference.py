"""The forward and backward pass in float64: what every kernel is checked against.

For a recurrent network, the rows of x end with their context, which `with_context` appends. Only `outputs` does
that for itself.
"""

from collections.abc import Iterator

import numpy as np

from encogpy.nn.activations import activate, pull_back
from encogpy.nn.encoders.encoder import Encoded
from encogpy.nn.losses.cross_entropy import CrossEntropy
from encogpy.nn.losses.loss import Loss
from encogpy.nn.topology import Layer, Topology
from encogpy.support.arrays import Floats, row_blocks

# However deep a network is, a block has as many rows as it would have with this many slots.
_MOST_SLOTS = 1 << 13
_FEW_ROWS = 16


def _encode(topology: Topology, weights: Floats, x: Floats) -> Encoded | None:
    return topology.encoder.encode(x, topology.encoder.parameters(weights)) if topology.encoder else None


class _Trace:
    """A forward pass over a block of rows. `slots` is rows by slots, and dropout's `masks` rows by hidden units."""

    def __init__(self, topology: Topology, weights: Floats, x: Floats, masks: Floats | None = None) -> None:
        self._topology, self._weights = topology, weights
        self._masks = [] if masks is None else np.split(masks, np.cumsum(topology.sizes[1:-2], dtype=int), axis=1)
        self.encoded = _encode(topology, weights, x)
        places = topology.slots
        inputs = topology.widths[0]
        x = self.encoded.features if self.encoded else x
        # With a slot's rows together, what a layer reads and what it writes each lie in one piece.
        self.slots = slots = np.empty((len(x), places.total), order="F")
        slots[:, topology.input_slots], slots[:, places.biases] = x[:, :inputs], places.bias_values
        if topology.is_recurrent:
            slots[:, places.context] = x[:, inputs:]
        self.sums: list[Floats] = []
        self._undropped: list[Floats] = []
        for index, layer in enumerate(topology.layers):
            self.sums.append((layer.matrix(weights) @ slots[:, layer.sources].T).T)
            slots[:, layer.neurons] = values = activate(layer.activation, self.sums[-1])
            if self._masks and index < len(topology.layers) - 1:
                slots[:, layer.neurons] *= self._masks[index]
                self._undropped.append(values)
        self.outputs: Floats = slots[:, : topology.sizes[-1]]

    def by_sums(self, by_outputs: Floats) -> Floats:
        """Turn derivatives by the outputs into those by the last layer's sums."""
        by_outputs = np.broadcast_to(by_outputs, self.outputs.shape)
        return pull_back(self._topology.activations[-1], self.sums[-1], self.outputs, by_outputs)

    def deltas(self, delta: Floats) -> Iterator[tuple[Layer, Floats]]:
        """Carry derivatives by the last layer's sums down, and yield each layer with its own."""
        layers, shortcut = self._topology.layers, self._topology.wiring.shortcut
        skipping: Floats | None = None
        for index in reversed(range(1, len(layers))):
            layer, below = layers[index], layers[index - 1]
            yield layer, delta
            by_outputs = (layer.matrix(self._weights)[:, : layer.columns if shortcut else layer.inputs].T @ delta.T).T
            if shortcut:
                by_outputs += 0 if skipping is None else skipping
                by_outputs, skipping = by_outputs[:, : below.outputs], by_outputs[:, below.outputs :]
            values: Floats = self.slots[:, below.neurons]
            if self._masks:
                values = self._undropped[index - 1]
                by_outputs = by_outputs * self._masks[index - 1]
            delta = pull_back(below.activation, self.sums[index - 1], values, by_outputs)
        yield layers[0], delta

    def add_by_inputs(self, layer: Layer, deltas: Floats, by_inputs: Floats) -> None:
        """Add what flows from a layer's deltas straight to the inputs, if it reads them."""
        inputs = self._topology.input_slots
        if layer.sources.stop >= inputs.stop:
            columns = slice(inputs.start - layer.first_source, inputs.stop - layer.first_source)
            by_features = deltas @ layer.matrix(self._weights)[:, columns]
            by_inputs += self.encoded.by_inputs(by_features) if self.encoded else by_features


def _blocks(topology: Topology, rows: int) -> Iterator[slice]:
    return row_blocks(0, rows, max(*topology.widths, min(topology.slots.total, _MOST_SLOTS)))


@np.errstate(all="ignore")  # Callers check the result, and can say what an overflow means.
def with_context(topology: Topology, weights: Floats, x: Floats, start: tuple[float, ...] | float = 0.0) -> Floats:
    """Take the rows in order, and append to each the context that it meets."""
    extended = np.empty((len(x) + 1, x.shape[1] + len(topology.slots.context)))
    extended[:-1, : x.shape[1]], context = x, extended[:, x.shape[1] :]
    context[0] = start
    for row in range(len(x)):
        context[row + 1] = _Trace(topology, weights, extended[row : row + 1]).slots[0, topology.slots.feeds]
    return extended[:-1]


@np.errstate(all="ignore")
def outputs(topology: Topology, weights: Floats, x: Floats, layer: int = -1) -> Floats:
    """Those of the network, or of the layer with this index."""
    wanted = topology.layers[layer]
    if len(x) <= _FEW_ROWS and topology.is_stack and layer == -1:
        return _outputs_of_stack(topology, weights, x)
    if context := topology.wiring.context:
        x = with_context(topology, weights, x, context.start)
    result = np.empty((len(x), wanted.outputs))
    for rows in _blocks(topology, len(x)):
        result[rows] = _Trace(topology, weights, x[rows]).slots[:, wanted.neurons]
    return result


def _outputs_of_stack(topology: Topology, weights: Floats, x: Floats) -> Floats:
    """For a few rows, laying out the slots would take longer than the layers."""
    values = encoded.features if (encoded := _encode(topology, weights, x)) else x
    for layer in topology.layers:
        matrix = layer.matrix(weights)
        sums = values @ matrix[:, :-1].T
        sums += matrix[:, -1]
        values = activate(layer.activation, sums)
    return values


@np.errstate(all="ignore")
def jacobian(topology: Topology, weights: Floats, x: Floats) -> Floats:
    """Return the derivatives of the outputs by the inputs, as rows by outputs by inputs."""
    count = topology.sizes[-1]
    result = np.zeros((len(x), count, topology.sizes[0]))
    for rows in _blocks(topology, len(x)):
        trace = _Trace(topology, weights, x[rows])
        for output in range(count):
            for layer, delta in trace.deltas(trace.by_sums(np.eye(1, count, output))):
                trace.add_by_inputs(layer, delta, result[rows, output])
    return result


@np.errstate(all="ignore")
def summed_loss(
    topology: Topology,
    loss: Loss,
    weights: Floats,
    block: tuple[Floats, Floats, Floats | None],
    gradient: Floats | None = None,
    masks: Floats | None = None,
    by_inputs: Floats | None = None,
) -> float:
    """Return the loss summed over a block of (x, y, row weights), and add its derivative to `gradient`.

    With a gradient, `by_inputs` gets that by x added too.
    """
    x, y, row_weights = block
    trace = _Trace(topology, weights, x, masks)
    terms, delta = loss.measure(trace.sums[-1] if loss.from_sums else trace.outputs, y)
    if np.isnan(y).any():
        terms, delta = loss.where_present(terms, y), loss.where_present(delta, y)
    if row_weights is not None:
        # A row of weight 0 is absent, even if its loss overflows.
        column = row_weights[:, None]
        terms, delta = (np.where(column > 0, column * part, 0.0) for part in (terms, delta))

    if gradient is not None:
        for layer, deltas in trace.deltas(delta if loss.from_sums else trace.by_sums(delta)):
            layer.matrix(gradient)[:] += deltas.T @ trace.slots[:, layer.sources]
            if by_inputs is not None:
                trace.add_by_inputs(layer, deltas, by_inputs)
        if topology.encoder and trace.encoded and topology.encoder.parameter_count:
            sums = topology.encoder.parameters(gradient)
            for name, values in trace.encoded.by_parameters(deltas @ layer.matrix(weights)[:, :-1]).items():
                sums[name] += values
    return float(terms.sum())


@np.errstate(all="ignore")
def curvature(topology: Topology, loss: Loss, weights: Floats, block: tuple[Floats, Floats, Floats | None]) -> Floats:
    """Return JᵀJ over a block of rows, where J has the derivatives of every output by the weights.

    That is half the Gauss-Newton matrix of the summed squared error. For a cross-entropy, J is
    scaled so that the same holds.
    """
    x, y, row_weights = block
    if row_weights is not None:
        x = x[row_weights > 0]
        y = y[row_weights > 0]
        row_weights = row_weights[row_weights > 0]
    trace = _Trace(topology, weights, x)
    total = np.zeros((len(weights), len(weights)))
    by_weights = np.empty((len(x), len(weights)))
    for output, unit in enumerate(np.eye(topology.sizes[-1])):
        delta = trace.by_sums(unit)
        if loss.needs_row:
            delta = np.sqrt(trace.outputs[:, [output]] / 2) * (unit - trace.outputs)
        elif isinstance(loss, CrossEntropy):
            delta = np.sqrt(delta / 2)
        if row_weights is not None:
            delta = delta * np.sqrt(row_weights * ~np.isnan(y[:, output]))[:, None]
        for layer, deltas in trace.deltas(delta):
            products = deltas[:, :, None] * trace.slots[:, None, layer.sources]
            by_weights[:, layer.offset : layer.offset + layer.weight_count] = products.reshape(-1, layer.weight_count)
        total += by_weights.T @ by_weights
    return total


@np.errstate(all="ignore")
def mean_and_spread(outputs: Iterator[Floats], with_spread: bool) -> tuple[Floats, Floats]:
    """Take the members one at a time, by Welford's method. A spread that was not asked for has no rows."""
    mean, count = next(outputs), 1
    squares = np.zeros(mean[: len(mean) * with_spread].shape)
    for count, member in enumerate(outputs, start=2):
        deviation = np.subtract(member, mean, dtype=np.float64)
        mean = mean + deviation / count
        if with_spread:
            squares += deviation * deviation * (1 - 1 / count)
    return mean, np.sqrt(squares / count)
