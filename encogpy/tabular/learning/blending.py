"""Let networks of several recipes stand in one ensemble, by widening each to the same layers."""

from collections.abc import Sequence

import numpy as np

from encogpy.nn.activations import needs_row
from encogpy.nn.network import FlatNetwork, made_monotonic


def can_blend(net: FlatNetwork, other: FlatNetwork) -> bool:
    """An added neuron would change a layer whose activation reads all of them."""
    has_room = net.sizes == other.sizes or not any(map(needs_row, net.activations[:-1]))
    return net.activations == other.activations and has_room


def widened(nets: Sequence[FlatNetwork]) -> list[FlatNetwork]:
    """Added neurons and features have zero weights, so the outputs stay. Input stages differ only in having ramps."""
    sizes = np.max([net.sizes for net in nets], axis=0).tolist()
    embedding = max((net.embedding for net in nets if net.embedding), key=lambda own: own.width)
    *hidden, output = nets[0].activations
    empty = FlatNetwork(sizes, activation=hidden, output=output, encoding=nets[0].encoding, embedding=embedding)
    empty.weights[:] = 0
    empty = made_monotonic(empty, nets[0].topology.monotonicity)
    copies = [empty.copy() for _ in nets]
    for net, wide in zip(nets, copies, strict=True):
        for layer, wider in zip(net.topology.layers, wide.topology.layers, strict=True):
            old, new = layer.matrix(net.weights), wider.matrix(wide.weights)[: layer.outputs]
            new[:, : layer.inputs], new[:, -1] = old[:, :-1], old[:, -1]
        assert net.embedding
        stages = net.embedding.parameters(net.weights).values(), embedding.parameters(wide.weights).values()
        for old, new in zip(*stages, strict=True):
            new[: len(old)] = old
    return copies
