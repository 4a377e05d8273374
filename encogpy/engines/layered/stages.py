"""A network as the stages of cl/layered/layered.cl, and the places in scratch that they work on."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from encogpy.engines.defines import kind_of
from encogpy.engines.engine import Job
from encogpy.engines.packing import Packing
from encogpy.nn.activations import Activation, needs_row, needs_sum
from encogpy.support.rounding import round_up

_INPUT_PLACE = -1
_NEVER_DROPPED = -1


class Step(enum.IntEnum):
    FORWARD = 0
    FORWARD_SUMS = 1
    BACKWARD = 2
    BACKWARD_SUMS = 3
    SOFTMAX_ROWS = 4
    PULL_BACK_ROWS = 5
    LOSS_ROWS = 6
    ROUND = 7
    ROUND_SCALED = 8


class Stage(NamedTuple):
    step: Step
    kind: int
    neurons: int
    width: int
    depth: int = 0
    weights: int = 0
    source: int = 0
    to: int = 0
    other: int = 0
    first_unit: int = _NEVER_DROPPED

    @property
    def is_product(self) -> bool:
        return self.step <= Step.BACKWARD_SUMS


class GradientLayer(NamedTuple):
    inputs: int
    outputs: int
    weights: int
    source: int
    deltas: int


def _padded(width: int, multiples: Sequence[int]) -> int:
    """Take the largest multiple that wastes little, or else the first."""
    options = [round_up(width, multiple) for multiple in multiples]
    return max(option for option in options if option == options[0] or option <= 1.125 * width)


class StageLayout:
    """Where everything lies, and the stages in order. Widths are padded to one of the `multiples`."""

    def __init__(self, job: Job, multiples: Sequence[int], *, half: bool) -> None:
        topology = self._topology = job.topology
        self._half, self._drops = half, job.drops
        self.columns = self.packed_size = 0
        self.layers: list[GradientLayer] = []
        depth = _padded(topology.widths[0], multiples)
        # An encoder reads x as it is, and leaves its features in scratch.
        self.x_width = topology.sizes[0] if topology.encoder else depth
        source = self._place(depth) if topology.encoder else _INPUT_PLACE
        first_unit = 0
        forward: list[tuple[Stage, Activation]] = []
        backward: list[tuple[Stage, Activation]] = []
        # The way down through the layer below. Its first stage is a product that lacks its operands.
        pending = self._way_to_features(depth, by_inputs=job.by_inputs)
        below = Activation("linear")
        self.by_features = pending[0].to if pending else 0
        for index, layer in enumerate(topology.layers):
            width = _padded(layer.outputs, multiples)
            base = Stage(Step.FORWARD, kind_of(layer.activation), layer.outputs, width)
            product = base._replace(depth=depth, weights=self.packed_size, source=source)
            deltas = self._place(width)
            if layer is topology.layers[-1]:
                outputs = 0
                up, down = self._output_stages(base, product, deltas)
            elif needs_row(layer.activation):
                outputs = self._place(width)
                up, down = self._softmax_stages(base, product, outputs, deltas, first_unit)
            else:
                outputs = self._place(width)
                up = [product._replace(to=outputs, other=deltas, first_unit=first_unit)]
                derivatives = deltas if needs_sum(layer.activation) else outputs
                down = [base._replace(step=Step.BACKWARD, to=deltas, other=derivatives)]
            if pending:
                pending[0] = pending[0]._replace(depth=width, weights=self.packed_size, source=deltas)
                backward[:0] = [(stage, below) for stage in pending]
            forward += [(stage, layer.activation) for stage in up]
            self.layers.append(GradientLayer(depth, width, self.packed_size, source, deltas))
            self.packed_size += (depth + 1) * width
            source = outputs
            depth = width
            first_unit = first_unit + layer.outputs
            pending, below = down if index >= topology.lowest_to_learn else [], layer.activation
        backward[:0] = [(stage, below) for stage in pending]
        # The gradient's launch needs one layer at least.
        self.learning = [layer for index, layer in enumerate(self.layers) if topology.learns(index)] or self.layers[-1:]
        self.first_parameter = self.packed_size
        self.packed_size += topology.weight_count - topology.table_size - topology.layer_weight_count
        self.forward_stages = len(forward)
        self.stages = [stage for stage, _ in forward + backward]
        self.activations = [activation for _, activation in forward + backward]

    def _way_to_features(self, width: int, *, by_inputs: bool) -> list[Stage]:
        """The stage that leaves the derivatives by what the first layer reads, if anything needs them."""
        topology = self._topology
        if not (by_inputs or topology.encoder_learns):
            return []
        return [Stage(Step.BACKWARD_SUMS, 0, topology.widths[0], width, to=self._place_reals(width))]

    def _output_stages(self, base: Stage, product: Stage, deltas: int) -> tuple[list[Stage], list[Stage]]:
        """The stages up through the last layer and its loss, and those that start the way down."""
        sums = self._place_reals(base.width) if self._half else deltas
        up = [product._replace(step=Step.FORWARD_SUMS, to=sums), base._replace(step=Step.LOSS_ROWS, source=sums)]
        return up, _copying(base._replace(step=Step.ROUND_SCALED), sums, deltas)

    def _softmax_stages(
        self, base: Stage, product: Stage, outputs: int, deltas: int, first_unit: int
    ) -> tuple[list[Stage], list[Stage]]:
        """The stages up and down through a hidden softmax. The way down needs its values unrounded and undropped."""
        values = self._place_reals(base.width) if self._half or self._drops else outputs
        by_output = self._place_reals(base.width) if self._half else deltas
        up = [
            product._replace(step=Step.FORWARD_SUMS, to=values),
            base._replace(step=Step.SOFTMAX_ROWS, to=values),
            *_copying(base._replace(step=Step.ROUND, first_unit=first_unit), values, outputs),
        ]
        down = [
            base._replace(step=Step.BACKWARD_SUMS, to=by_output, first_unit=first_unit),
            base._replace(step=Step.PULL_BACK_ROWS, to=by_output, other=values),
            *_copying(base._replace(step=Step.ROUND), by_output, deltas),
        ]
        return up, down

    def _place(self, columns: int) -> int:
        self.columns += columns
        return self.columns - columns

    def _place_reals(self, width: int) -> int:
        """Steps on rows work in reals, which take twice the room where scratch holds halves."""
        return self._place(2 * width if self._half else width)

    def packing(self) -> Packing:
        """Each layer is [input][output] and then its biases. An encoder's parameters follow in their own order."""
        places = []
        for layer, padded in zip(self._topology.layers, self.layers, strict=True):
            j, k = np.ogrid[: layer.outputs, : layer.inputs + 1]
            places.append(padded.weights + np.where(k < layer.inputs, k, padded.inputs) * padded.outputs + j)
        return Packing(self._topology, places, self.packed_size, np.arange(self.first_parameter, self.packed_size))


def _copying(stage: Stage, source: int, to: int) -> list[Stage]:
    """The stage that rounds and masks reals on their way to a product, unless they lie there already."""
    return [stage._replace(source=source, to=to)] if source != to else []
