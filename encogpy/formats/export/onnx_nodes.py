"""The nodes of an ONNX graph, as they are added one by one."""

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from encogpy.formats.export.graph import rounded

TYPE_CODES = {"float32": 1, "int64": 7, "float64": 11}


class Graph:
    """Nodes and constants, each known by the name of its value. Equal ones are added once, so parts share them."""

    def __init__(self, precision: str) -> None:
        self.dtype = np.dtype(precision)
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self._names: dict[Hashable, str] = {}

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        array = rounded(values, dtype or self.dtype)
        key = array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
        name = self._names.setdefault(key, f"constant_{len(self.constants)}")
        self.constants[name] = array
        return name

    def node(self, kind: str, *operands: ArrayLike, **attributes: Any) -> str:
        """Add a node, and return the name of its value. An operand that is not a name becomes a constant."""
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        if (key := (kind, *inputs, repr(attributes))) not in self._names:
            self._names[key] = f"{kind.lower()}_{len(self.nodes)}"
            self.nodes.append((kind, inputs, self._names[key], attributes))
        return self._names[key]

    def cast(self, values: str | float, dtype: DTypeLike) -> str:
        return self.node("Cast", values, to=TYPE_CODES[np.dtype(dtype).name])

    def columns(self, values: str, indices: ArrayLike) -> str:
        return self.node("Gather", values, self.constant(indices, np.int64), axis=-1)

    def clipped(self, values: str, low: float, high: float, dtype: DTypeLike | None = None) -> str:
        """Clip values to a range. Unlike ONNX's Clip, this keeps a NaN in every runtime."""
        for comparison, end in (("Less", self.constant(low, dtype)), ("Greater", self.constant(high, dtype))):
            values = self.node("Where", self.node(comparison, values, end), end, values)
        return values

    def joined(self, parts: Sequence[str], places: Sequence[int]) -> str:
        """Put the parts' columns side by side, each at its place."""
        together = self.node("Concat", *parts, axis=-1) if len(parts) > 1 else parts[0]
        return together if list(places) == sorted(places) else self.columns(together, np.argsort(places))
