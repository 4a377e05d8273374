"""How cl/fused/fused_tensor.cl fits a network into a group's local memory and its warps' registers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from encogpy.nn.activations import needs_sum
from encogpy.nn.topology import Layer, Topology
from encogpy.support.rounding import ceil_div

_MOST_PATCH = 8
# While it is summed, a block of floats takes three sets of registers.
_MOST_FLOAT_PATCH = 2
# An item has 255 registers. The estimate below leaves this many for addresses and the like.
_SPARE_REGISTERS = 36
_SEARCH_WIDTH = 24


def blocks(width: int) -> int:
    """Return the blocks of 16 neurons that a layer takes."""
    return ceil_div(width, 16)


class GroupShape(NamedTuple):
    """A work group: its warps, the slabs of 16 rows that each takes, and the groups that share a compute unit."""

    warps: int
    slabs: int
    groups_per_unit: int
    # Whether the gradient is summed layer by layer, which halves the local memory of a slab.
    in_turn: bool = False

    def __str__(self) -> str:
        return f"{self.groups_per_unit} groups of {self.warps} warps by {self.slabs} slabs{', in turn' * self.in_turn}"


def block_counts(topology: Topology) -> tuple[int, int]:
    """The blocks of weights and of biases."""
    weights = sum(blocks(layer.inputs) * blocks(layer.outputs) for layer in topology.layers)
    return weights, sum(map(blocks, topology.sizes[1:]))


def _slab_places(topology: Topology, in_turn: bool) -> tuple[list[dict[str, int]], int]:
    """Where each layer's inputs, outputs and deltas lie in a slab, and its blocks in all."""
    places = []
    source = 0
    end = 2 * blocks(topology.sizes[0])
    for layer in topology.layers:
        is_shared = layer is topology.layers[-1] or (in_turn and not needs_sum(layer.activation))
        deltas = end + (not is_shared) * blocks(layer.outputs)
        places.append({"from": source, "to": end, "deltas": deltas})
        source, end = end, deltas + blocks(layer.outputs)
    return places, end


@dataclass(frozen=True)
class Sharing:
    """How the warps share the gradients of the layers so far. Layers on different warps use the same registers."""

    # For each layer, these fields of its struct in the kernel.
    layers: tuple[dict[str, int], ...]
    # For each warp, the blocks that it holds, and the products that it does for each slab.
    held: tuple[int, ...]
    products: tuple[float, ...]
    # The blocks that all warps read for each slab.
    loads: int

    def cycles(self, half: bool) -> float:
        """Local memory serves a block of halves in 4 cycles. The busiest warp keeps the others waiting."""
        return 4 * self.loads + 4 * max(self.products) if half else 8 * self.loads + 40 * max(self.products)

    def extended(self, layer: Layer, shape: GroupShape, half: bool) -> Iterator["Sharing"]:
        """Yield each way to share one more layer's gradient among the warps."""
        warps = len(self.held)
        down = blocks(layer.outputs)
        across = blocks(layer.inputs)
        for outputs, inputs in product(_even_cuts(down), _even_cuts(across)):
            if not half and outputs * inputs > _MOST_FLOAT_PATCH:
                continue
            count = ceil_div(down, outputs) * ceil_div(across, inputs)
            for splits in (n for n in range(1, warps // count + 1) if warps * shape.slabs % n == 0):
                windows = ([(first + i) % warps for i in range(count * splits)] for first in range(warps))
                taken = min(windows, key=lambda window: max((self.held[w], self.products[w]) for w in window))
                start = max(self.held[warp] for warp in taken)
                held, products = list(self.held), list(self.products)
                for warp in taken:
                    held[warp] = start + outputs * inputs
                    products[warp] += outputs * (inputs + 1) / splits
                if shape.in_turn:
                    products = [max(products)] * warps
                fields = {"patch_outputs": outputs, "patch_inputs": inputs, "splits": splits}
                fields.update(held=start, first_warp=taken[0])
                loads = self.loads + count * (outputs + inputs)
                yield Sharing((*self.layers, fields), tuple(held), tuple(products), loads)


def _even_cuts(length: int) -> list[int]:
    """The sizes of patch that cut a length into nearly equal pieces."""
    return sorted(size for size in {ceil_div(length, pieces) for pieces in range(1, length + 1)} if size <= _MOST_PATCH)


@dataclass(frozen=True)
class TensorTiling:
    """A network as it fits a shape of group."""

    shape: GroupShape
    half: bool
    local_bytes: int
    slab_blocks: int
    held_blocks: int
    # For each layer, these fields of its struct in the kernel.
    layers: tuple[dict[str, int], ...]


def tile(topology: Topology, shape: GroupShape, local_memory: int, *, half: bool) -> TensorTiling | None:
    """Fit a network into this shape of group, with the fewest loads that the registers allow."""
    weights, biases = block_counts(topology)
    places, slab = _slab_places(topology, shape.in_turn)
    warps, slabs, groups_per_unit, _ = shape
    # A patch at a layer's edge reads past the last slab. At the end, the same memory holds the gradient.
    working = (warps * slabs * slab + max(weights, _MOST_PATCH)) * (512 if half else 1024)
    local_bytes = max(working, weights * 1024) + biases * 64
    if local_bytes + 128 > local_memory:
        return None

    sizes = list(map(blocks, topology.sizes))
    widest = 12 * max(*sizes[1:], sizes[0] // 2) if half else 20 * max(sizes)
    in_flight = slabs * (widest + 8 * sizes[-1]) + 4 * len(topology.layers) + (0 if half else 24)
    most_held = (min(255, 65536 // (32 * warps * groups_per_unit)) - in_flight - _SPARE_REGISTERS) // 8
    # A beam search, in which registers are priced ever higher until all the layers fit.
    for price in (0.1, 1, 100):
        beam = [Sharing((), (0,) * warps, (0.0,) * warps, 0)]
        for layer in topology.layers:
            grown = (new for old in beam for new in old.extended(layer, shape, half) if max(new.held) <= most_held)
            beam = sorted(grown, key=lambda sharing: sharing.cycles(half) + price * sum(sharing.held))[:_SEARCH_WIDTH]
        if beam:
            layers = tuple(place | patches for place, patches in zip(places, beam[0].layers, strict=True))
            return TensorTiling(shape, half, local_bytes, slab, max(beam[0].held), layers)
    return None
