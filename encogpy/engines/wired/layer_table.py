"""A network as the tables that cl/wired/layer_steps.cl reads at run time."""

from typing import Any, NamedTuple

import numpy as np

from encogpy.engines.defines import function_defines, kind_of, needs_spare, padded_parameters
from encogpy.engines.engine import Job
from encogpy.nn.activations import Activation, neurons_of
from encogpy.nn.formulas import STANDARD
from encogpy.nn.topology import Topology
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.programs import Defines
from encogpy.runtime.queue import Argument, Queue


class LayerRow(NamedTuple):
    """A layer. `source`, `to` and `sums` are places in a tile, counted in neurons."""

    inputs: int
    outputs: int
    kind: int
    weights: int
    source: int
    to: int
    sums: int


class LayerTable:
    """A plain stack of layers. `neurons` is the scratch that one row takes."""

    file = "wired/general.cl"

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self.rows: list[LayerRow] = []
        source, self.neurons = 0, topology.sizes[0]
        for layer in topology.layers:
            to = self.neurons
            sums = self.neurons + layer.outputs * needs_spare(layer)
            self.rows.append(
                LayerRow(layer.inputs, layer.outputs, kind_of(layer.activation), layer.offset, source, to, sums)
            )
            source, self.neurons = to, sums + layer.outputs

    def uploaded(self, queue: Queue, real: np.dtype[Any]) -> tuple[Argument, ...]:
        """Return the count of the layers, the layers, and their activations' parameters."""
        parameters = [padded_parameters(activation.parameters) for activation in self._topology.activations]
        layers = pack_structs(declared_struct("wired/layer_steps.cl", "Layer"), self.rows)
        return len(self.rows), queue.upload(layers), queue.upload(np.array(parameters, real))


def any_network_defines(job: Job) -> Defines:
    """Every usual activation is compiled in, so that one kernel serves nearly all networks."""
    used = {neuron for activation in job.topology.activations for neuron in neurons_of(activation, 1)}
    return function_defines(job, [*map(Activation, STANDARD), *used])
