"""How cl/fused/fused_tensor.cl fits a network into a group's local memory and its warps' registers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from encogpy.model.topology import Layer, Topology
from encogpy.support.rounding import ceil_div

_BLOCK_BYTES = 512
_MOST_PATCH = 8
# An item has 255 registers. The estimate below leaves this many for addresses and the like.
_SPARE_REGISTERS = 36
_SEARCH_WIDTH = 24


def blocks(width: int) -> int:
    return ceil_div(width, 16)


def block_counts(topology: Topology) -> tuple[int, int, int]:
    """The blocks of weights, of biases, and in a slab."""
    sizes = list(map(blocks, topology.sizes))
    weights = sum(blocks(layer.inputs) * blocks(layer.outputs) for layer in topology.layers)
    return weights, sum(sizes[1:]), 2 * sum(sizes) - sizes[-1]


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

    @property
    def cycles(self) -> float:
        """Local memory serves a block in 4 cycles. The busiest warp keeps the others waiting."""
        return 4 * self.loads + 4 * max(self.products)

    def extended(self, layer: Layer, tile_slabs: int) -> Iterator["Sharing"]:
        warps, down, across = len(self.held), blocks(layer.outputs), blocks(layer.inputs)
        for outputs, inputs in product(_even_cuts(down), _even_cuts(across)):
            count = ceil_div(down, outputs) * ceil_div(across, inputs)
            for splits in (n for n in range(1, warps // count + 1) if tile_slabs % n == 0):
                windows = ([(first + i) % warps for i in range(count * splits)] for first in range(warps))
                taken = min(windows, key=lambda window: max((self.held[w], self.products[w]) for w in window))
                start = max(self.held[warp] for warp in taken)
                held, products = list(self.held), list(self.products)
                for warp in taken:
                    held[warp] = start + outputs * inputs
                    products[warp] += outputs * (inputs + 1) / splits
                fields = {"patch_outputs": outputs, "patch_inputs": inputs, "splits": splits}
                fields.update(held=start, first_warp=taken[0])
                loads = self.loads + count * (outputs + inputs)
                yield Sharing((*self.layers, fields), tuple(held), tuple(products), loads)


def _even_cuts(length: int) -> list[int]:
    return sorted(size for size in {ceil_div(length, pieces) for pieces in range(1, length + 1)} if size <= _MOST_PATCH)


@dataclass(frozen=True)
class TensorTiling:
    warps: int
    slabs: int
    groups_per_unit: int
    local_bytes: int
    sharing: Sharing


def tile(topology: Topology, warps: int, slabs: int, groups_per_unit: int, local_memory: int) -> TensorTiling | None:
    """Fit a network into this shape of group, with the fewest loads that the registers allow."""
    weights, biases, slab = block_counts(topology)
    # A patch at a layer's edge reads past the last slab.
    working = (weights + warps * slabs * slab + _MOST_PATCH) * _BLOCK_BYTES + (biases + 1) * 64
    local_bytes = max(working, weights * 2 * _BLOCK_BYTES + biases * 64)
    if groups_per_unit * (local_bytes + 1152) > local_memory + 1024:
        return None

    sizes = list(map(blocks, topology.sizes))
    in_flight = slabs * (12 * max(*sizes[1:], sizes[0] // 2) + 8 * sizes[-1]) + 4 * len(topology.layers)
    most_held = (min(255, 65536 // (32 * warps * groups_per_unit)) - in_flight - _SPARE_REGISTERS) // 8
    # A beam search, in which registers are priced ever higher until all the layers fit.
    for price in (0.1, 1, 100):
        beam = [Sharing((), (0,) * warps, (0.0,) * warps, 0)]
        for layer in topology.layers:
            grown = (new for old in beam for new in old.extended(layer, warps * slabs) if max(new.held) <= most_held)
            beam = sorted(grown, key=lambda sharing: sharing.cycles + price * sum(sharing.held))[:_SEARCH_WIDTH]
        if beam:
            return TensorTiling(warps, slabs, groups_per_unit, local_bytes, beam[0])
    return None
