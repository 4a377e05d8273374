"""How cl/fused/fused_gpu.cl lays a network out in a group's local memory and registers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from encogpy.engines.defines import needs_spare
from encogpy.engines.packing import Packing
from encogpy.nn.topology import Layer, Topology
from encogpy.support.rounding import ceil_div, power_of_two_within

_MOST_ROWS_EACH = 8
_MOST_SPLITS = 32
_MOST_ROUNDS = 4
# A step along a product waits this long for its operands, however few items take it.
_LEAST_STEP_CYCLES = 120
# Beside the products: a batch of loads of x, a layer, and each neuron of each row.
_LOAD_CYCLES = 700
_LAYER_CYCLES = 300
_NEURON_CYCLES = 0.23


def quads(width: int) -> int:
    """Return the vectors of four that a layer's neurons take."""
    return ceil_div(width, 4)


def _stride(width: int) -> int:
    """An odd count of quads keeps rows from falling on the same banks."""
    return quads(width) | 1


def _block_stride(layer: Layer) -> int:
    return 4 * quads(layer.outputs) + 1


def _weight_quads(layer: Layer) -> int:
    return quads(layer.inputs) * _block_stride(layer) + quads(layer.outputs)


def packing_of(topology: Topology) -> Packing:
    """Return where each weight lies in the kernel's buffer."""
    places, offset = [], 0
    for layer in topology.layers:
        j, k = np.ogrid[: layer.outputs, : layer.inputs + 1]
        block, within = np.divmod(np.where(k < layer.inputs, k, 4 * quads(layer.inputs)), 4)
        places.append(4 * (offset + block * _block_stride(layer) + within * quads(layer.outputs)) + j)
        offset += _weight_quads(layer)
    return Packing(topology, places, 4 * offset)


@dataclass(frozen=True)
class Tiling:
    """A network as one work group holds it. Places in local memory are counted in quads."""

    group_size: int
    tile_rows: int
    # The fields of each layer's struct in the kernel.
    layers: tuple[dict[str, int], ...]
    weights_at: int
    keys_at: int
    local_quads: int
    held_quads: int
    most_rounds: int
    # An estimate of the cycles that a group takes for a tile, if it has a compute unit to itself.
    cycles: float
    # Those of them in which it keeps the unit from other groups.
    busy_cycles: float

    def __str__(self) -> str:
        return (
            f"{self.tile_rows} rows for {self.group_size} items{', weights in local memory' * (self.weights_at >= 0)}"
        )


def tile(topology: Topology, group_size: int, tile_rows: int, register_quads: int, *, near_weights: bool) -> Tiling:
    """Lay a network out for these choices.

    An item may hold `register_quads` quads of the gradient. With `near_weights`, the weights lie in local memory.
    """
    layers: list[dict[str, int]] = []
    weights = 0
    source = 0
    local = tile_rows * _stride(topology.sizes[0])
    held, most_rounds, cycles, busy = 0, 1, 0.0, 0.0
    for index, layer in enumerate(topology.layers):
        across = quads(layer.outputs)
        size = tile_rows * _stride(layer.outputs)
        rows_each = min(
            _powers_of_two(min(_MOST_ROWS_EACH, tile_rows)),
            key=lambda rows: _product_cycles(across * tile_rows // rows, rows, group_size),
        )
        depth = quads(layer.inputs) + (quads(topology.sizes[index + 2]) if layer is not topology.layers[-1] else 0)
        cycles += depth * _product_cycles(units := across * tile_rows // rows_each, rows_each, group_size)
        busy += depth * _busy_cycles(units, 16 * rows_each, 4 + rows_each)

        _, patch_quads, splits = min(
            (_gradient_cycles(layer, patch, count, tile_rows, group_size), patch, count)
            for patch in (1, 2)
            for count in _powers_of_two(min(_MOST_SPLITS, tile_rows))
            if count == 1 or _patches(layer, patch) * count <= group_size
        )
        rounds = ceil_div(_patches(layer, patch_quads) * splits, group_size)
        holds = rounds <= _MOST_ROUNDS and held + 4 * patch_quads * rounds < register_quads
        holds_bias = across <= group_size and held < register_quads
        splits = splits if holds else 1
        cycles += _gradient_cycles(layer, patch_quads, splits, tile_rows, group_size)
        busy += (
            tile_rows / splits * _busy_cycles(_patches(layer, patch_quads) * splits, 16 * patch_quads, 1 + patch_quads)
        )
        busy += 0 if holds else layer.weight_count / 4
        cycles += 0 if holds else layer.weight_count / 2

        layers.append({"weights": weights, "from": source, "to": local, "spare": local + size})
        layers[-1].update(rows_each=rows_each, patch_quads=patch_quads, splits=splits)
        layers[-1].update(held_bias=held if holds_bias else -1, held=held + holds_bias if holds else -1)
        held += holds_bias + holds * 4 * patch_quads * rounds
        most_rounds = max(most_rounds, rounds * holds)
        weights += _weight_quads(layer)
        source = local
        local = local + size * (1 + (needs_spare(layer) and layer is not topology.layers[-1]))

    cycles += _LOAD_CYCLES * ceil_div(tile_rows * quads(topology.sizes[0]), 8 * group_size) + _LAYER_CYCLES * len(
        layers
    )
    finishing = _NEURON_CYCLES * tile_rows * sum(topology.sizes)
    cycles, busy = cycles + finishing, busy + finishing
    keys_at, local = local, local + quads(tile_rows)
    # At the end, the same memory serves to add up the items' shares.
    scratch = group_size * (4 if any(fields["splits"] > 1 for fields in layers) else 1)
    local_quads = max(scratch, local + near_weights * 4 * ceil_div(weights, 4))
    if not near_weights:
        # With few rows in a tile, nothing hides the wait for each weight.
        cycles = 1.5 * cycles + topology.weight_count * min(1.2, 20 / tile_rows)
        busy = 1.15 * busy + topology.weight_count / 4
    weights_at = local if near_weights else -1
    return Tiling(
        group_size, tile_rows, tuple(layers), weights_at, keys_at, local_quads, max(held, 1), most_rounds, cycles, busy
    )


def _powers_of_two(limit: int) -> Iterator[int]:
    return (1 << exponent for exponent in range(power_of_two_within(limit).bit_length()))


def _patches(layer: Layer, patch_quads: int) -> int:
    return ceil_div(quads(layer.inputs), patch_quads) * quads(layer.outputs)


def _cycles(units: int, group_size: int, multiplications: int, loads: int) -> float:
    """Four schedulers issue one instruction each a cycle, for 32 items. Loading a quad takes two cycles."""
    rounds, warps = ceil_div(units, group_size), ceil_div(min(units, group_size), 32)
    # A scheduler with a single warp has nothing to do while that one waits.
    issued = (ceil_div(warps, 4) + 0.4) * (multiplications + loads)
    return rounds * max(issued, 2.5 * warps * loads, _LEAST_STEP_CYCLES)


def _busy_cycles(units: int, multiplications: int, loads: int) -> float:
    """The same for a unit that has other groups to fill the gaps."""
    return ceil_div(units, 32) * max((multiplications + loads) / 4, 2.5 * loads)


def _product_cycles(units: int, rows_each: int, group_size: int) -> float:
    """The cost of one quad of a product's depth."""
    return _cycles(units, group_size, 16 * rows_each, 4 + rows_each)


def _gradient_cycles(layer: Layer, patch_quads: int, splits: int, tile_rows: int, group_size: int) -> float:
    units = _patches(layer, patch_quads) * splits
    return tile_rows / splits * _cycles(units, group_size, 16 * patch_quads, 1 + patch_quads)
