"""The region in which runs may be made. A point of the unit cube stands for a run."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import OptionError
from encogpy.support.arrays import Floats
from encogpy.support.checks import real_number
from encogpy.tables.encoding import Encoding
from encogpy.tables.table import Table, listed, shown


class Bounds:
    """Each column has a range or choices. One that the model does not use may have them too."""

    def __init__(self, bounds: Mapping[Any, Any], encoding: Encoding) -> None:
        if not isinstance(bounds, Mapping):
            raise OptionError(f"bounds must be a dict such as {{'x': (0, 1)}}, not a {type(bounds).__name__}.")
        self.names = list(bounds)
        header = Table([str(name) for name in bounds], [], "bounds", reserved=encoding.schema.names)
        if absent := [name for name in encoding.inputs if not header.matches(name)]:
            raise OptionError(f"There are no bounds for {listed(absent)}. Give (low, high), choices or one value.")
        known = {place for column in encoding.all_columns for place in header.matches(column.name)}
        if unknown := [name for place, name in enumerate(header.names) if place not in known]:
            raise OptionError(f"The model has no input {listed(unknown)}. Its inputs are {listed(encoding.inputs)}.")
        others = {header.find(name) for name in encoding.inputs if name not in encoding.numeric_inputs}
        self._ranges: dict[int, tuple[float, float]] = {}
        self._choices: dict[int, NDArray[Any]] = {}
        for place, (name, given) in enumerate(zip(header.names, bounds.values(), strict=True)):
            values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            is_pair = len(values) == 2 and not isinstance(given, Set | range)
            if is_pair and place not in others and not isinstance(values[0], str):
                low = real_number(f"The low bound of {shown(name)}", values[0])
                self._ranges[place] = low, real_number(f"The high bound of {shown(name)}", values[1], at_least=low)
            elif not values:
                raise OptionError(f"The bounds of {shown(name)} have no value to choose.")
            else:
                # A set of texts has another order in each process.
                self._choices[place] = np.array(sorted(values, key=str) if isinstance(given, Set) else values)

    def snapped(self, points: Floats) -> Floats:
        """The points within the cube, such that equal runs have equal points."""
        points = points.clip(0, 1)
        for place, choices in self._choices.items():
            points[:, place] = (np.floor(points[:, place] * len(choices)).clip(0, len(choices) - 1) + 0.5) / len(
                choices
            )
        points[:, [place for place, (low, high) in self._ranges.items() if low == high]] = 0
        return points

    def runs_at(self, points: Floats) -> dict[Any, NDArray[Any]]:
        """The columns of the runs that snapped points stand for."""
        columns = {
            place: values[(points[:, place] * len(values)).astype(np.intp)] for place, values in self._choices.items()
        }
        for place, (low, high) in self._ranges.items():
            columns[place] = (low + points[:, place] * (high - low)).clip(low, high)
        return {name: columns[place] for place, name in enumerate(self.names)}
