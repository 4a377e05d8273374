"""Between Encog's weight order and the layout in which a kernel wants its weights."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from encogpy.errors import DataError
from encogpy.nn.topology import Role, Topology
from encogpy.support.arrays import Floats, Integers
from encogpy.support.rounding import round_up

# Packed weights are a whole number of the widest vectors.
_WIDEST_VECTOR = 16


class Packing:
    """`places` gives for each layer, in the shape of its matrix, where each weight goes among `size`."""

    def __init__(self, topology: Topology, places: Iterable[Integers], size: int, stage_places: ArrayLike = ()) -> None:
        self.size = round_up(size, _WIDEST_VECTOR)
        self._topology = topology
        self.places = np.empty(topology.weight_count, dtype=np.intp)
        self.places[topology.layer_weight_count :] = stage_places
        for layer, matrix in zip(topology.layers, places, strict=True):
            layer.matrix(self.places)[:] = matrix

    def pack(self, values: Floats, dtype: DTypeLike) -> NDArray[Any]:
        """Pack along the last axis."""
        packed = np.zeros((*values.shape[:-1], self.size), dtype)
        with np.errstate(over="ignore"):
            packed[..., self.places] = values
        if not np.isfinite(packed).all():
            raise DataError(
                f"The weights or their update state reach {np.abs(values).max():g}, which is too large for "
                f"{packed.dtype}. Use precision='float64'."
            )
        return packed

    def unpack(self, packed: NDArray[Any]) -> Floats:
        return packed.take(self.places, axis=-1).astype(np.float64, copy=False)

    def roles(self) -> NDArray[np.uint8]:
        roles = np.full(self.size, Role.PADDING, dtype=np.uint8)
        roles[self.places] = self._topology.roles()
        roles[self.places[self._topology.missing]] = Role.PADDING
        return roles
