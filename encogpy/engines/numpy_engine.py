"""The `numpy` engine: float64 on the host. It runs anywhere, and is the plain twin of the kernels."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Job, Variant
from encogpy.model import reference
from encogpy.model.features import Feature
from encogpy.model.topology import Topology
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Flags, Floats, Integers, row_blocks

# Narrow networks take their rows in blocks as short as a network this wide would, which stay in the cache.
_LEAST_WIDTH = 1024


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
    def variants(cls, device: Device, job: Job) -> Iterator[Variant]:
        yield Variant(lambda: cls(device, job))

    def load(self, examples: Examples, same_data: Examples | None = None) -> Examples:
        return examples

    def set_weights(self, weights: Floats) -> None:
        self._weights = weights.copy()

    def _sums(
        self, rows: Examples, start: int, stop: int, wanted: Flags | None, order: Integers | None, with_gradient: bool
    ) -> tuple[Floats, Floats | None]:
        started, totals = time.perf_counter(), np.zeros(self.job.members)
        gradient = np.zeros_like(self._weights) if with_gradient else None
        topology = self.job.topology
        for member in range(len(totals)) if wanted is None else np.flatnonzero(wanted).tolist():
            weights, own = self._weights[member], None if gradient is None else gradient[member]
            x = inputs_of(topology, weights, rows, stop)
            for positions in row_blocks(start, stop, max(sum(topology.sizes), _LEAST_WIDTH)):
                chosen = positions if order is None else order[positions]
                block = (x(chosen), rows.y(chosen), rows.row_weights(chosen, member))
                totals[member] += reference.summed_loss(topology, self.job.loss, weights, block, own)
        if self.job.recorder:
            self.job.recorder.record(self.name, self.device.id, "run", time.perf_counter() - started)
        return totals, gradient

    def outputs(self, x: Floats) -> Floats:
        return reference.outputs(self.job.topology, self._weights[0], x)
