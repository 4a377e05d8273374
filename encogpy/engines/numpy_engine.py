"""The `numpy` engine: float64 on the host. It runs anywhere, and is the reference for the kernels."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Job, Selection, Variant
from encogpy.nn import reference
from encogpy.nn.equations import reference as jets_reference
from encogpy.nn.equations.terms import JetLoss
from encogpy.nn.features import Feature
from encogpy.nn.hashing import dropout_key, dropout_masks
from encogpy.nn.stacked import Stack, StackedModel
from encogpy.nn.topology import Topology
from encogpy.runtime.devices import NUMPY, Device
from encogpy.support.arrays import Floats, Integers, require_finite, row_blocks

# Narrow networks take their rows in blocks as short as a network this wide would, which stay in the cache.
_LEAST_WIDTH = 1024
# About as many operations as NumPy does in a cycle.
_PER_CYCLE = 4


def inputs_of(topology: Topology, weights: Floats, rows: Examples, stop: int) -> Callable[[slice | Integers], Floats]:
    """Serves x up to `stop` as the passes take it. In training, the first row meets a context of zeros."""
    if not topology.is_recurrent:
        return rows.x
    return reference.with_context(topology, weights, rows.x(slice(stop))).__getitem__


class NumpyEngine(Engine[Examples]):
    name = "numpy"
    supports = frozenset(Feature)
    precision = "float64"
    _weights: Floats

    @classmethod
    def serves(cls, device: Device) -> bool:
        return device == NUMPY

    @classmethod
    def precision_for(cls, device: Device, job: Job) -> str:
        return cls.precision

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        cycles = job.members * job.rows * job.topology.operations_per_row / _PER_CYCLE
        yield Variant(lambda: cls(device, job), cycles, is_shared=True)

    def load(self, examples: Examples, same_data: Examples | None = None) -> Examples:
        return examples

    def set_weights(self, weights: Floats) -> None:
        self._weights = weights.copy()

    def _sums(self, rows: Examples, chosen: Selection, with_gradient: bool) -> tuple[Floats, Floats | None]:
        gradient = np.zeros_like(self._weights) if with_gradient else None
        return self._run_pass(rows, chosen, gradient), gradient

    def _both_gradients(self, rows: Examples, chosen: Selection) -> tuple[Floats, Floats]:
        by_inputs = np.zeros((self.job.members, chosen.stop - chosen.start, self.job.topology.sizes[0]))
        self._run_pass(rows, chosen, by_weights := np.zeros_like(self._weights), by_inputs)
        return by_weights, by_inputs

    def _run_pass(
        self, rows: Examples, chosen: Selection, gradient: Floats | None, by_inputs: Floats | None = None
    ) -> Floats:
        """Return each member's summed loss, and fill in the derivatives that there is an array for."""
        started = time.perf_counter()
        totals = np.zeros(self.job.members)
        topology, loss = self.job.topology, self.job.loss
        for member in range(len(totals)) if chosen.wanted is None else np.flatnonzero(chosen.wanted).tolist():
            weights = self._weights[member]
            sums = None if gradient is None else gradient[member]
            x = inputs_of(topology, weights, rows, chosen.stop)
            for positions in row_blocks(chosen.start, chosen.stop, max(sum(topology.widths), _LEAST_WIDTH)):
                block = positions if chosen.order is None else chosen.order[positions]
                places = np.arange(positions.start, positions.stop) - chosen.start
                if (row_weights := rows.row_weights(block, member)) is not None and not row_weights.all():
                    counts = row_weights > 0
                    block = (rows.numbers(block) - rows.first_row)[counts]
                    places = places[counts]
                    if not len(row_weights := row_weights[counts]):
                        continue
                masks = None if chosen.steps is None else self._masks(member, int(chosen.steps[member]), rows, block)
                values = x(block), rows.y(block), row_weights
                if isinstance(loss, JetLoss):
                    totals[member] += jets_reference.summed_loss(topology, loss, weights, values, sums)
                    continue
                by_x = None if by_inputs is None else by_inputs[member, places]
                totals[member] += reference.summed_loss(topology, loss, weights, values, sums, masks, by_x)
                if by_inputs is not None:
                    by_inputs[member, places] = by_x
        if self.job.recorder:
            self.job.recorder.record(self.name, self.device.id, "run", time.perf_counter() - started)
        return totals

    def _masks(self, member: int, step: int, rows: Examples, block: slice | Integers) -> Floats | None:
        job = self.job
        rate = float(np.broadcast_to(self.job.dropout, self.job.members)[member])
        if not rate:
            return None
        return dropout_masks(
            rate, dropout_key(job.seed, member), step, rows.numbers(block), sum(job.topology.sizes[1:-1])
        )

    def residuals(self, examples: Examples, weights: Floats) -> Floats:
        topology, loss = self.job.topology, self.job.loss
        assert isinstance(loss, JetLoss)
        blocks = row_blocks(0, examples.rows, _LEAST_WIDTH)
        return np.concatenate(
            [
                jets_reference.Jets(topology, loss, weights, examples.x(rows)).residuals(examples.y(rows))
                for rows in blocks
            ]
        )

    def outputs(self, x: Floats, weights: Floats, with_spread: bool = False) -> tuple[Floats, Floats]:
        require_finite(x, "x", allow_gaps=self.job.topology.takes_missing_values)
        return StackedModel([Stack(1.0, self.job.topology, weights)]).outputs(x, with_spread=with_spread)
