"""A network as the stages of cl/layered.cl, and the cheapest way to cut those into launches."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from encogpy.engines.defines import kind_of
from encogpy.engines.packing import Packing, ceil_div, round_up
from encogpy.engines.product import Tiles
from encogpy.model.activations import Activation, needs_row, needs_sum
from encogpy.model.topology import Topology

_INPUT_PLACE = -1
# Longer runs of stages save too little to be worth the search.
_LONGEST_RUN = 16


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


class Layout:
    """Where everything lies, and the stages in order. Widths are padded to one of the `multiples`."""

    def __init__(self, topology: Topology, multiples: Sequence[int], half: bool) -> None:
        self.columns = self.packed_size = 0
        self.layers: list[GradientLayer] = []
        self._topology, self._half = topology, half
        forward: list[tuple[Stage, Activation]] = []
        backward: list[tuple[Stage, Activation]] = []
        source = _INPUT_PLACE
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
                shares, by_output = self._reals_for(outputs, width), self._reals_for(deltas, width)
                up = [
                    product._replace(step=Step.FORWARD_SUMS, to=shares),
                    base._replace(step=Step.SOFTMAX_ROWS, to=shares),
                ]
                up += self._rounding(base._replace(step=Step.ROUND), shares, outputs)
                down = [base._replace(step=Step.BACKWARD_SUMS, to=by_output)]
                down += [base._replace(step=Step.PULL_BACK_ROWS, to=by_output, other=shares)]
                down += self._rounding(base._replace(step=Step.ROUND), by_output, deltas)
            else:
                up = [product._replace(to=outputs, other=deltas)]
                slopes = deltas if needs_sum(layer.activation) else outputs
                down = [base._replace(step=Step.BACKWARD, to=deltas, other=slopes)]
            if index:
                # The product that opens the way down through the layer below reads this layer's deltas.
                pending[0] = pending[0]._replace(depth=width, weights=self.packed_size, source=deltas)
                backward[:0] = [(stage, topology.activations[index - 1]) for stage in pending]
            forward += [(stage, layer.activation) for stage in up]
            self.layers.append(GradientLayer(depth, width, self.packed_size, source, deltas))
            self.packed_size += (depth + 1) * width
            source, pending = outputs, down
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
        return [stage._replace(source=source, to=to)] if self._half else []

    def packing(self) -> Packing:
        places = []
        for layer, padded in zip(self._topology.layers, self.layers, strict=True):
            j, k = np.ogrid[: layer.outputs, : layer.inputs + 1]
            places.append(padded.weights + np.where(k < layer.inputs, k, padded.inputs) * padded.outputs + j)
        return Packing(self._topology, places, self.packed_size)


@dataclass(frozen=True)
class StageRun:
    """Stages that share a launch. `spread` groups work on each tile of rows."""

    first: int
    end: int
    tiles: Tiles
    spread: int


@dataclass(frozen=True)
class Machine:
    units: int
    launch_cycles: float
    # What it costs to write one number of a partial gradient and to read it again.
    part_cycles: float
    # The most values that a group can read again for each of its tiles, and still find in the cache.
    reread_values: float


def _stage_work(stage: Stage, tiles: Tiles, rows: int, columns: int) -> tuple[float, float]:
    if stage.is_product:
        return tiles.work(rows, columns, stage.depth)
    return rows * stage.width * tiles.cycles_per_result, tiles.start_cycles


def plan_stages(
    stages: Sequence[Stage], offered: Sequence[Tiles], rows: int, machine: Machine
) -> tuple[float, list[StageRun]]:
    """Return the estimated cycles and the launches of the cheapest plan, found by dynamic programming."""
    best: list[tuple[float, StageRun | None]] = [(0.0, None)]
    for end in range(1, len(stages) + 1):
        options = []
        for tiles in offered:
            row_tiles, height = ceil_div(rows, tiles.m), min(rows, tiles.m)
            stage = stages[end - 1]
            if stage.is_product and (spread := ceil_div(stage.width, tiles.n)) > 1:
                busy, waiting = _stage_work(stage, tiles, height, stage.width)
                cycles = tiles.launch_cycles(row_tiles * spread, busy / spread, waiting / spread, machine.units)
                options.append((best[end - 1][0] + cycles, StageRun(end - 1, end, tiles, spread)))
            busy = waiting = 0.0
            for first in range(end - 1, max(-1, end - 1 - _LONGEST_RUN), -1):
                if stages[first].width > tiles.n and stages[first].depth * tiles.m > machine.reread_values:
                    break
                more_busy, more_waiting = _stage_work(stages[first], tiles, height, stages[first].width)
                busy, waiting = busy + more_busy, waiting + more_waiting
                cycles = tiles.launch_cycles(row_tiles, busy, waiting, machine.units)
                options.append((best[first][0] + cycles, StageRun(first, end, tiles, 1)))
                if stages[first].step == Step.ROUND_SCALED:
                    break  # The scale is known only when every group has measured its loss.
        cycles, run = min(options, key=lambda option: option[0])
        best.append((cycles + machine.launch_cycles, run))

    runs: list[StageRun] = []
    while last := best[runs[-1].first if runs else len(stages)][1]:
        runs.append(last)
    return best[-1][0], runs[::-1]


def gradient_tiles(layers: Sequence[GradientLayer], tiles: Tiles) -> int:
    return sum(ceil_div(layer.inputs, tiles.m) * ceil_div(layer.outputs, tiles.n) for layer in layers)


def plan_gradient(layout: Layout, tiles: Tiles, rows: int, most_parts: int, machine: Machine) -> tuple[float, int]:
    """Return the estimated cycles of the gradient's launch, and into how many parts to cut the rows."""
    count = gradient_tiles(layout.layers, tiles)
    slots = machine.units * tiles.sharing
    # The best choices fill a whole number of waves of groups.
    fitting = (waves * size // count for size in (machine.units, slots) for waves in (1, 2, 3, 4, 6, 8))
    candidates = {max(1, min(parts, most_parts, ceil_div(rows, tiles.k))) for parts in (1, 2, 4, 8, *fitting)}

    def cycles(parts: int) -> float:
        works = [tiles.work(layer.inputs, layer.outputs, ceil_div(rows, parts)) for layer in layout.layers]
        busy, waiting = (sum(values) / count for values in zip(*works, strict=True))
        # Tiles differ in size, so the launch ends with some units idle while the largest finish.
        largest = max(
            tiles.work(min(a, tiles.m), min(b, tiles.n), ceil_div(rows, parts))[0] for a, b, *_ in layout.layers
        )
        tail = (largest - busy) * tiles.sharing
        launch = tiles.launch_cycles(count * parts, busy, waiting, machine.units)
        return launch + tail + parts * layout.packed_size * machine.part_cycles

    return min((cycles(parts), parts) for parts in candidates)
