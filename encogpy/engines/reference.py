"""The `numpy` engine: float64 on the host. It runs anywhere, and is the plain twin of the kernels."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from encogpy.engines.base import Engine, Job, Variant
from encogpy.engines.host_optimizer import HostOptimizer, Move
from encogpy.model import passes
from encogpy.model.arrays import Flags, Floats, Integers, row_blocks
from encogpy.model.examples import Examples
from encogpy.model.rules import Rule
from encogpy.model.run import clock_of
from encogpy.model.topology import Topology
from encogpy.runtime.devices import Device

# Narrow networks take their rows in blocks as short as a network this wide would, which stay in the cache.
_LEAST_WIDTH = 1024


def inputs_of(topology: Topology, weights: Floats, rows: Examples, stop: int) -> Callable[[slice | Integers], Floats]:
    """Serves x up to `stop` as the passes take it. In training, the first row meets a context of zeros."""
    if not topology.is_recurrent:
        return rows.x
    return passes.with_context(topology, weights, rows.x(slice(stop))).__getitem__


class NumpyEngine(Engine[Examples]):
    name = "numpy"
    runs_any_wiring = True
    precision = "float64"
    _weights: Floats

    @classmethod
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        yield Variant(lambda: cls(device, job))

    def load(self, examples: Examples, same_data: Examples | None = None) -> Examples:
        return examples

    def set_weights(self, weights: Floats) -> None:
        self._weights = weights.copy()

    def summed_loss(
        self,
        rows: Examples,
        start: int,
        stop: int,
        wanted: Flags | None = None,
        order: Integers | None = None,
        gradient: Floats | None = None,
    ) -> Floats:
        started, totals = time.perf_counter(), np.zeros(self.job.members)
        topology = self.job.topology
        for member in range(len(totals)) if wanted is None else np.flatnonzero(wanted).tolist():
            weights, own = self._weights[member], None if gradient is None else gradient[member]
            x = inputs_of(topology, weights, rows, stop)
            for positions in row_blocks(start, stop, max(sum(topology.sizes), _LEAST_WIDTH)):
                chosen = positions if order is None else order[positions]
                block = (x(chosen), rows.y(chosen), rows.row_weights(chosen, member))
                totals[member] += passes.summed_loss(topology, self.job.loss, weights, block, own)
        if self.job.recorder:
            self.job.recorder.record(self.name, self.device.id, "run", time.perf_counter() - started)
        return totals

    def summed_gradient(
        self, rows: Examples, start: int, stop: int, wanted: Flags | None = None, order: Integers | None = None
    ) -> tuple[Floats, Floats]:
        gradient = np.zeros_like(self._weights)
        loss = self.summed_loss(rows, start, stop, wanted, order, gradient)
        gradient[:, self.job.topology.missing] = 0
        return loss, gradient

    def outputs(self, x: Floats) -> Floats:
        return passes.outputs(self.job.topology, self._weights[0], x)


class NumpyOptimizer(HostOptimizer[Examples]):
    """The elementwise rules on the `numpy` engine."""

    _engine: NumpyEngine
    _order: tuple[int, Integers] | None = None

    def _epoch_order(self, epoch: int) -> Integers | None:
        if not self._shuffles:
            return None
        if self._order is None or self._order[0] != epoch:
            self._order = epoch, self._recipe.order(self._row_count, epoch)
        return self._order[1]

    def _look_around(self, running: Flags) -> tuple[Floats, Floats]:
        epoch, batch = clock_of(self._state.position)
        start = batch * self._batch_rows
        stop = min(start + self._batch_rows, self._row_count)
        self._send(self._state.weights)
        summed, gradient = self._engine.summed_gradient(self._rows, start, stop, running, self._epoch_order(epoch))
        penalty, pull = self.penalty(self._state.weights)
        self._epoch_share = summed * self._epoch_scale + penalty / self._batches
        return summed * self._batch_scale + penalty, gradient * self._batch_scale + pull

    def _move(self, loss: Floats, gradient: Floats, moving: Flags) -> Move:
        rule, now, state = self._recipe.method, self._state.position[:, None], dict(self._state.rule_state)
        assert isinstance(rule, Rule)
        change = rule._step(gradient, state, now["steps"] + 1, loss[:, None] > now["last_step_loss"])
        weights = np.where(np.isfinite(gradient), self._state.weights + change, np.nan)
        return Move(weights, state, loss, self._epoch_share, converged=~self._everyone)
