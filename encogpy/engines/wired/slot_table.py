"""A network with any wiring, as the tables that cl/wired/general_slots.cl reads at run time."""

from typing import Any

import numpy as np

from encogpy.engines.defines import kind_of, padded_parameters
from encogpy.nn.activations import neurons_of
from encogpy.nn.topology import Topology
from encogpy.runtime.declarations import declared_struct, pack_structs
from encogpy.runtime.queue import Argument, Buffer, Queue


class SlotTable:
    """Layers with any wiring. `neurons` is the scratch that one row takes."""

    file = "wired/general_slots.cl"
    # What each member's context slots carry to the next row.
    context: Buffer

    def __init__(self, topology: Topology, members: int) -> None:
        self._topology, self._members = topology, members
        # A value, a sum and a delta for every slot.
        self.neurons = 3 * topology.slots.total

    def uploaded(self, queue: Queue, real: np.dtype[Any]) -> tuple[Argument, ...]:
        """Upload the tables, and return the kernel's arguments that describe the network."""
        topology, slots = self._topology, self._topology.slots
        kinds, parameters = np.zeros(slots.total, np.int32), np.zeros((slots.total, 4))
        parameters[slots.biases, 0] = slots.bias_values
        rows = []
        for layer in topology.layers:
            neurons = neurons_of(layer.activation, layer.outputs)
            kinds[layer.neurons] = [kind_of(neuron) for neuron in neurons]
            parameters[layer.neurons] = [padded_parameters(neuron.parameters) for neuron in neurons]
            places = {"weights": layer.offset, "from": layer.first_source, "to": layer.first_slot}
            rows.append({"sources": layer.columns, "outputs": layer.outputs, **places})
        layers = pack_structs(declared_struct(self.file, "Layer"), rows)
        self.context = queue.allocate(self._members * len(slots.context), real)
        with np.errstate(over="ignore"):  # A parameter too large for float32 acts as infinity.
            tables = (layers, kinds, parameters.astype(real))
        feeds = np.column_stack([slots.context, slots.feeds]).astype(np.int32)
        counts = (len(rows), slots.total, topology.sizes[0], len(slots.context))
        return (*counts, *map(queue.upload, (*tables, feeds)), self.context)
