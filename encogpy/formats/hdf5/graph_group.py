"""A traced function in a model file. docs/file-format.md describes the layout."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from encogpy.formats.hdf5.io import get_array, put_array


def write_graph(group: Any, description: Mapping[str, NDArray[Any]]) -> None:
    for name, values in description.items():
        put_array(group, name, values)


def read_graph(group: Any) -> dict[str, NDArray[Any]]:
    """The arrays as they are. Whoever makes a function of them checks them."""
    return {name: get_array(group, name, "Sif") for name in group}
