"""A network as the stages of cl/layered/layered.cl, and the places in scratch that they work on."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from encogpy.engines.defines import kind_of
from encogpy.engines.packing import Packing
from encogpy.nn.activations import Activation, needs_row, needs_sum
from encogpy.nn.topology import Topology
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

    def __init__(self, topology: Topology, multiples: Sequence[int], *, half: bool, drops: bool) -> None:
        self.columns = self.packed_size = 0
        self.layers: list[GradientLayer] = []
        self._topology, self._half = topology, half
        forward: list[tuple[Stage, Activation]] = []
        backward: list[tuple[Stage, Activation]] = []
        source, first_unit = _INPUT_PLACE, 0
        pending: list[Stage] = []
        for index, layer in enumerate(topology.layers):
            is_last, softmax = index == len(topology.layers) - 1, needs_row(layer.activation)
            depth, width = _padded(layer.inputs, multiples), _padded(layer.outputs, multiples)
            base = Stage(Step.FORWARD, kind_of(layer.activation), layer.outputs, width)
            product = base._replace(depth=depth, weights=self.packed_size, source=source)
            deltas, outputs = self._place(width), 0 if is_last else self._place(width)
            if is_last:
                sums = self._reals_for(deltas, width)
                up = [
                    product._replace(step=Step.FORWARD_SUMS, to=sums),
                    base._replace(step=Step.LOSS_ROWS, source=sums),
                ]
                down = self._rounding(base._replace(step=Step.ROUND_SCALED), sums, deltas)
            elif softmax:
                # The way back needs the probabilities as they were before dropout.
                shares = self._place(width) if drops and not half else self._reals_for(outputs, width)
                by_output = self._reals_for(deltas, width)
                up = [
                    product._replace(step=Step.FORWARD_SUMS, to=shares),
                    base._replace(step=Step.SOFTMAX_ROWS, to=shares),
                ]
                up += self._rounding(base._replace(step=Step.ROUND, first_unit=first_unit), shares, outputs)
                down = [base._replace(step=Step.BACKWARD_SUMS, to=by_output, first_unit=first_unit)]
                down += [base._replace(step=Step.PULL_BACK_ROWS, to=by_output, other=shares)]
                down += self._rounding(base._replace(step=Step.ROUND), by_output, deltas)
            else:
                up = [product._replace(to=outputs, other=deltas, first_unit=first_unit)]
                derivatives = deltas if drops or needs_sum(layer.activation) else outputs
                down = [base._replace(step=Step.BACKWARD, to=deltas, other=derivatives)]
            if index:
                # The product that opens the way down through the layer below reads this layer's deltas.
                pending[0] = pending[0]._replace(depth=width, weights=self.packed_size, source=deltas)
                backward[:0] = [(stage, topology.activations[index - 1]) for stage in pending]
            forward += [(stage, layer.activation) for stage in up]
            self.layers.append(GradientLayer(depth, width, self.packed_size, source, deltas))
            self.packed_size += (depth + 1) * width
            source, pending, first_unit = outputs, down, first_unit + layer.outputs
        backward[:0] = [(stage, topology.activations[-1]) for stage in pending]
        self.forward_stages = len(forward)
        self.stages = [stage for stage, _ in forward + backward]
        self.activations = [activation for _, activation in forward + backward]

    def _place(self, columns: int) -> int:
        self.columns += columns
        return self.columns - columns

    def _reals_for(self, place: int, width: int) -> int:
        """Steps on rows work in reals. Where matrices are halves, those need a place of their own."""
        return self._place(2 * width) if self._half else place

    def _rounding(self, stage: Stage, source: int, to: int) -> list[Stage]:
        return [stage._replace(source=source, to=to)] if source != to else []

    def packing(self) -> Packing:
        places = []
        for layer, padded in zip(self._topology.layers, self.layers, strict=True):
            j, k = np.ogrid[: layer.outputs, : layer.inputs + 1]
            places.append(padded.weights + np.where(k < layer.inputs, k, padded.inputs) * padded.outputs + j)
        return Packing(self._topology, places, self.packed_size)
