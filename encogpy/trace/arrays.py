"""What a function gets in place of an array while it is traced. It records all that NumPy is asked to do with it."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from encogpy.support.arrays import Integers
from encogpy.trace.graph import ADD_AT, Node, constant, gather, take, where
from encogpy.trace.operations import FUNCTIONS
from encogpy.trace.ufuncs import ON_TRUTHS, TESTS, UFUNCS

MAX_WIDTH = 1 << 22
# What each of NumPy's functions does with traced arrays, by its name. array_functions.py fills it.
ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {}
_METHODS = (
    *("sum", "mean", "max", "min", "var", "std", "any", "all", "cumsum", "dot", "clip", "round"),
    *("ravel", "squeeze", "swapaxes", "repeat", "take", "diagonal", "trace", "copy"),
)
_REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min", "logical_or": "any", "logical_and": "all"}


class Untraceable(Exception):
    """What a function does that a graph cannot hold. The message completes the sentence "It ..."."""


def refuse_operation(name: str) -> NoReturn:
    raise Untraceable(
        f"uses {name}, which is not among the operations that a kernel can have. Write it with NumPy's elementwise "
        "functions, where, clip, indexing, and sums, means and maxima"
    )


def places_of(shape: tuple[int, ...]) -> Integers:
    """An array of this shape, in which each element is its own place in the flattened array."""
    if (size := math.prod(shape)) > MAX_WIDTH:
        raise Untraceable(f"makes an array of {size:,} values for each row, and the limit is {MAX_WIDTH:,}")
    return np.arange(size).reshape(shape)


class Traced(NDArrayOperatorsMixin):
    """The values of `node`, in the order of a flattened array of this shape."""

    __hash__ = object.__hash__

    def __init__(self, node: Node, shape: tuple[int, ...], *, is_truth: bool = False) -> None:
        self.node, self.shape, self.is_truth = node, shape, is_truth

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.bool_ if self.is_truth else np.float64)

    @property
    def T(self) -> "Traced":
        return self.transpose()

    def rearranged(self, places: Any) -> "Traced":
        """The array that has this one's values from these places."""
        if not np.size(places):
            raise Untraceable("takes an empty slice")
        return Traced(take(self.node, places), np.shape(places), is_truth=self.is_truth)

    def broadcast(self, shape: tuple[int, ...]) -> Node:
        """Its node, with the values that it has in a larger shape."""
        places_of(shape)  # It refuses a shape that is too large.
        return take(self.node, np.broadcast_to(places_of(self.shape), shape))

    def reshape(self, *shape: Any) -> "Traced":
        return self.rearranged(places_of(self.shape).reshape(*shape))

    def transpose(self, *axes: Any) -> "Traced":
        return self.rearranged(places_of(self.shape).transpose(*axes))

    def flatten(self) -> "Traced":
        return self.reshape(-1)

    def astype(self, dtype: Any) -> "Traced":
        kind = np.dtype(dtype).kind
        if kind == "b":
            return elementwise("not_equal", self, 0)
        return elementwise("trunc", self) if kind in "iu" and not self.is_truth else Traced(self.node, self.shape)

    def d(self, *inputs: int) -> "Traced":
        """Its derivative by these inputs of the network. Only an equation's residual has any."""
        derived: Traced = call("d", self, *inputs)
        return derived

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *arguments, **options: call(name, self, *arguments, **options)
        if name in ("item", "tolist"):
            self._refuse_number()
        if name[0] != "_" and hasattr(np.ndarray, name):
            refuse_operation(f"the method {name}")
        raise AttributeError(f"An array has no attribute {name!r}")

    def __len__(self) -> int:
        return len(places_of(self.shape))

    def __iter__(self) -> Iterator["Traced"]:
        return map(self.rearranged, places_of(self.shape))

    def __getitem__(self, index: Any) -> "Traced":
        _require_fixed(index)
        return self.rearranged(places_of(self.shape)[index])

    def __setitem__(self, index: Any, values: Any) -> None:
        new = as_traced(values)
        if isinstance(index, Traced) and index.is_truth and index.shape == self.shape and new.size == 1:
            self.node = where(index.node, new.node, self.node)
            return
        _require_fixed(index)
        sources = np.full(self.shape, -1)
        sources[index] = places_of(new.shape)
        self.node = where(constant(sources >= 0), take(new.node, np.maximum(sources, 0)), self.node)

    def __bool__(self) -> NoReturn:
        raise Untraceable(
            "decides by a value with Python's `if`, `and`, `or`, `max` or `min`, which a kernel cannot do for each "
            "row. Use np.where(condition, a, b), & and |, or np.maximum and np.minimum"
        )

    def _refuse_number(self) -> NoReturn:
        raise Untraceable(
            "turns a value into a Python number, as float(), int() and the math module do, and as writing it into a "
            "plain array does. Use NumPy's functions, such as np.exp, and make arrays with np.stack or np.zeros_like"
        )

    __float__ = __int__ = __complex__ = _refuse_number

    def __index__(self) -> NoReturn:
        _refuse_index()

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable(
            "turns its values into a plain array, as np.array, np.asarray and other libraries do. Use them as they "
            "come, and join them with np.stack or np.concatenate"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method == "reduce" and name in _REDUCTIONS:
            return call(_REDUCTIONS[name], *operands, **{"axis": 0, **options})
        if method != "__call__":
            refuse_operation(f"{name}.{method}")
        (target,) = options.pop("out", [None])
        if options or not isinstance(target, Traced | None):
            refuse_operation(f"{name} with `{next(iter(options), 'out')}=`, or in place on a plain array")
        result = call(name, *operands) if name == "matmul" else elementwise(name, *operands)
        if target is None:
            return result
        target.node = result.broadcast(target.shape)
        return target

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call(function.__name__, *arguments, **options)


def _refuse_index() -> NoReturn:
    raise Untraceable(
        "indexes by a value, so the places would differ from row to row. Use np.where(mask, values, 0), or for a "
        "class k, np.sum(values * (np.arange(len(values)) == k))"
    )


def _require_fixed(index: Any) -> None:
    if any(isinstance(part, Traced) for part in (index if isinstance(index, tuple) else [index])):
        _refuse_index()


def call(name: str, *arguments: Any, **options: Any) -> Any:
    """Trace the NumPy function of this name."""
    if name not in ARRAY_FUNCTIONS:
        refuse_operation(f"np.{name}")
    return ARRAY_FUNCTIONS[name](*arguments, **options)


def as_traced(values: Any) -> Traced:
    """A traced array as it is, numbers as constants, and a list of either as one array."""
    if isinstance(values, Traced):
        return values
    if isinstance(values, list | tuple) and values:
        return joined(np.stack, [as_traced(item) for item in values])
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.size:
        raise Untraceable(f"has {values!r:.40} where real numbers belong")
    places_of(array.shape)
    return Traced(constant(array), array.shape, is_truth=array.dtype == np.bool_)


def joined(join: Callable[..., Any], parts: list[Traced], *arguments: Any, **options: Any) -> Traced:
    """What a function such as np.concatenate makes of these parts."""
    starts = np.cumsum([0, *(part.size for part in parts)])
    sources = join(
        [start + places_of(part.shape) for start, part in zip(starts, parts, strict=False)], *arguments, **options
    )
    places, node = np.argsort(sources, axis=None), constant(0)
    for start, part in zip(starts, parts, strict=False):
        node += gather(ADD_AT, part.node, places[start : start + part.size], sources.size)
    return Traced(node, sources.shape, is_truth=all(part.is_truth for part in parts))


def elementwise(name: str, *given: Any) -> Traced:
    """Trace the ufunc of this name, or `where`."""
    operands = [as_traced(operand) for operand in given]
    are_truths = all(operand.is_truth for operand in operands)
    name = ON_TRUTHS.get(name, name) if are_truths else name
    if name not in UFUNCS:
        refuse_operation(name)
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    node = UFUNCS[name](*(operand.broadcast(shape) for operand in operands))
    return Traced(node, shape, is_truth=name in TESTS or (name == "where" and are_truths))


def special(name: str, x: Any) -> Any:
    """One of a graph's operations that NumPy lacks, on an array that may be traced."""
    return elementwise(name, x) if isinstance(x, Traced) else FUNCTIONS[name](x)
