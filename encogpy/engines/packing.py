"""Between Encog's weight order and the layout in which a kernel wants its weights."""

import enum
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from encogpy.errors import DataError, OptionError
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats, Integers, all_finite
from encogpy.support.rounding import round_up

# Packed weights are a whole number of the widest vectors.
_WIDEST_VECTOR = 16
_RATE_CLASSES = 16


class Role(enum.IntEnum):
    """How a step treats an element of the packed weights. cl/update/step.cl has the same values."""

    PADDING = 0
    SPARED = _RATE_CLASSES
    PENALISED = 2 * _RATE_CLASSES
    # These are penalised, and never change their sign.
    POSITIVE = 3 * _RATE_CLASSES
    NEGATIVE = 4 * _RATE_CLASSES


@np.errstate(over="ignore")
def narrowed(values: Floats, dtype: DTypeLike) -> NDArray[Any]:
    """Weights or their update state in a device's type, which are refused if they overflow it."""
    if not all_finite(rounded := values.astype(dtype)):
        raise DataError(
            f"The weights or their update state reach {np.abs(values).max():g}, which is too large for "
            f"{rounded.dtype}. Use precision='float64'."
        )
    return rounded


class Packing:
    """`places` gives for each layer, in the shape of its matrix, where each weight goes among `size`.

    `block_places` gives that for the parameters that follow. An encoder's table is left out.
    """

    def __init__(self, topology: Topology, places: Iterable[Integers], size: int, block_places: ArrayLike = ()) -> None:
        self.size = round_up(size, _WIDEST_VECTOR)
        self._topology = topology
        self.places = np.empty(topology.weight_count - topology.table_size, dtype=np.intp)
        self.places[topology.layer_weight_count :] = block_places
        for layer, matrix in zip(topology.layers, places, strict=True):
            layer.matrix(self.places)[:] = matrix

    def pack(self, values: Floats, dtype: DTypeLike) -> NDArray[Any]:
        """Pack along the last axis."""
        packed = np.zeros((*values.shape[:-1], self.size), dtype)
        packed[..., self.places] = narrowed(values[..., : len(self.places)], dtype)
        return packed

    def unpack(self, packed: NDArray[Any]) -> Floats:
        return packed.take(self.places, axis=-1).astype(np.float64, copy=False)

    @cached_property
    def rates(self) -> list[float]:
        """The distinct rates of the blocks, after the layers' 1. The place of one is its class."""
        rates = list(dict.fromkeys([1.0, *(float(block.rate) for block in self._topology.blocks)]))
        if len(rates) > _RATE_CLASSES:
            raise OptionError(f"An encoder's blocks can have at most {_RATE_CLASSES - 1} rates other than 1.")
        return rates

    def roles(self) -> NDArray[np.uint8]:
        """For each packed element, its role plus the class of its rate."""
        topology = self._topology
        codes = np.where(topology.penalised(), np.uint8(Role.PENALISED), np.uint8(Role.SPARED))
        signs = topology.signs()
        codes[signs > 0], codes[signs < 0] = Role.POSITIVE, Role.NEGATIVE
        if topology.encoder:
            for block, view in zip(topology.blocks, topology.encoder.parameters(codes).values(), strict=True):
                view += self.rates.index(block.rate)
        codes[topology.fixed] = Role.PADDING
        roles = np.full(self.size, Role.PADDING, dtype=np.uint8)
        roles[self.places] = codes[: len(self.places)]
        return roles
