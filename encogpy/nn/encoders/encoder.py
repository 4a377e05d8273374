"""The interface of an encoder: all that networks, engines, optimisers and files know of one.

A new encoder is a subclass of `Encoder` and one OpenCL file, whose contract is in cl/encoders/encoder.cl.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import OptionError
from encogpy.nn.encoders.export_form import ExportForm
from encogpy.support.arrays import Floats, Integers
from encogpy.support.faults import Unreadable
from encogpy.support.portable import Portable

# An array for each block of parameters, by the block's name.
Parameters: TypeAlias = Mapping[str, Floats]
# What is fixed in an encoder, as named arrays and whole numbers.
Description: TypeAlias = Mapping[str, NDArray[Any] | int]

_KINDS: dict[str, type["Encoder"]] = {}


@dataclass(frozen=True)
class Block:
    """Parameters that learn alike.

    Attributes
    ----------
    name : str
        Its key in `Encoder.parameters`.
    shape : tuple of int
        It may be empty of elements.
    rate : float
        How much faster than the layers' weights it learns, under a rule whose steps ignore the gradient's size.
    decays : bool
        Whether weight decay and the L1 and L2 penalties apply.
    """

    name: str
    shape: tuple[int, ...]
    rate: float = 1.0
    decays: bool = True

    @property
    def size(self) -> int:
        """How many parameters it has."""
        return math.prod(self.shape)


class Encoded(NamedTuple):
    """The forward step over some rows, and the two backward steps, which take the derivatives by the features."""

    features: Floats
    # Summed over the rows. A block that is left out has the derivative 0.
    by_parameters: Callable[[Floats], Parameters]
    by_inputs: Callable[[Floats], Floats]


class Table(NamedTuple):
    """The one block of an encoder whose features are weighted sums of a few of its entries.

    Each segment of the entries gives `width` features, from the `terms` of them that a row reaches. No share may be
    above 1 in size. A step moves only the values whose gradient is not 0, and leaves the others' update state alone.
    """

    # Those of the segments, and last the number of entries.
    starts: Integers
    width: int
    terms: int


class KernelCode(NamedTuple):
    """An encoder on an OpenCL device. cl/encoders/encoder.cl says what the file defines."""

    # Relative to cl/, or absolute.
    file: str
    constants: Floats
    indices: Integers
    # Into how many independent sums the gradient by the parameters falls.
    gradient_tasks: int
    # About how many scalar operations a row takes, forward and backward. It serves the choice of an engine.
    operations: float


class Encoder(ABC, Portable):
    """Turns a row's inputs into the features that a network's first layer reads.

    An encoder never changes, so networks share it. Each has its own parameters for it, after its layers' weights.
    Features should be of the order of 1, because half precision stores them as they are.
    """

    # Its name in files. A subclass that sets one can be loaded from then on.
    kind: ClassVar[str]
    # Whether NaN is an input that it has an answer for.
    takes_missing_values: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls) and _KINDS.setdefault(cls.kind, cls) is not cls:
            raise OptionError(f"{_KINDS[cls.kind].__name__} is already the encoder of the kind {cls.kind!r}.")

    @property
    @abstractmethod
    def inputs(self) -> int:
        """How many columns it reads."""

    @property
    @abstractmethod
    def width(self) -> int:
        """How many features the first layer reads."""

    @property
    @abstractmethod
    def blocks(self) -> tuple[Block, ...]:
        """Its parameters, in the order that they have among a network's weights."""

    @property
    def table(self) -> Table | None:
        """How its parameters lie, if a row reaches only a few of them."""
        return None

    @abstractmethod
    def draw(self, parameters: Parameters, random: np.random.Generator) -> None:
        """Write the values that a new network starts from into `parameters`."""

    @abstractmethod
    def encode(self, x: Floats, parameters: Parameters) -> Encoded:
        """Take rows by inputs forward, in float64. This is the reference for the kernels."""

    @abstractmethod
    def kernel_code(self) -> KernelCode:
        """Return what the `layered` engines build in."""

    @abstractmethod
    def describe(self) -> Description:
        """Return all that its answers depend on, but for the parameters."""

    @classmethod
    @abstractmethod
    def from_description(cls, description: Description, inputs: int) -> Self:
        """Undo `describe`. The description may be a stranger's and kernels trust it, so check it with `described`.

        Raises
        ------
        Unreadable
            If it is incomplete, or contradicts itself or the number of `inputs`.
        """

    def export_form(self, parameters: Parameters) -> ExportForm | None:
        """Return its forward step for the exports to C and ONNX. With None, they refuse it by name."""
        return None

    def directions(self, inputs: Integers) -> tuple[Integers, Mapping[str, Integers]]:
        """Say how a monotonic network can be built on it.

        Parameters
        ----------
        inputs : array of int
            For each input +1 or -1 if the network is monotonic in it, and otherwise 0.

        Returns
        -------
        features : array of int
            The same for each feature.
        signs : dict
            The sign that each parameter must keep for that, or 0, by the name of a block that decays.

        Raises
        ------
        OptionError
            If its features do not keep to one direction.
        """
        raise OptionError(f"A network with the encoder {type(self).__name__} cannot be monotonic.")

    def require_suitable(self, inputs: int) -> None:
        """Raise OptionError unless it can stand before a network with this many inputs."""
        if self.inputs != inputs:
            raise OptionError(
                f"The embedding takes {self.inputs} columns, so sizes must start with {self.inputs}, not {inputs}."
            )

    @property
    def parameter_count(self) -> int:
        """How many parameters its blocks have together."""
        return sum(block.size for block in self.blocks)

    def parameters(self, weights: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return a view of each block, from a vector in the order of a network's weights."""
        views = {}
        start = len(weights) - self.parameter_count
        for block in self.blocks:
            views[block.name] = weights[start : start + block.size].reshape(block.shape)
            start += block.size
        return views

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256(f"{self.kind},{self.inputs}".encode())
        for name, value in sorted(self.describe().items()):
            digest.update(f",{name}{np.shape(value)}".encode() + np.asarray(value, "<f8").tobytes())
        return digest.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoder) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __str__(self) -> str:
        return f"{self.inputs:,} columns to {self.width:,} features"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self}>"


def encoder_from(kind: str, description: Description, inputs: int) -> Encoder:
    """Return a stored encoder, or raise Unreadable."""
    if kind not in _KINDS:
        raise Unreadable(f"it has an encoder of the kind {kind!r}, which this release does not know")
    return _KINDS[kind].from_description(description, inputs)


def described(description: Description, name: str, dtype: type, shape: tuple[int | None, ...]) -> NDArray[Any]:
    """Return an entry as finite numbers of this type and shape, in which None is any length, or raise Unreadable."""
    if name not in description:
        raise Unreadable(f"its encoder has no {name!r}")
    values = np.asarray(description[name])
    has_shape = values.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, values.shape, strict=True)
    )
    if not (has_shape and np.can_cast(values.dtype, dtype, "same_kind") and np.isfinite(values).all()):
        raise Unreadable(f"its encoder's {name!r} has the wrong type or shape, or numbers that are not finite")
    return values.astype(dtype)
