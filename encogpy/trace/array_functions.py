"""NumPy's functions of whole arrays, on traced ones."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from encogpy.trace.arrays import ARRAY_FUNCTIONS, Traced, as_traced, elementwise, joined, places_of, refuse_operation
from encogpy.trace.graph import ADD_AT, MAX_AT, gather
from encogpy.trace.jets import derivative

# These only move values, so they are done on the values' places.
_REARRANGING = (
    *("reshape", "ravel", "transpose", "swapaxes", "moveaxis", "squeeze", "expand_dims", "broadcast_to", "copy"),
    *("flip", "roll", "repeat", "tile", "take", "delete", "diagonal", "atleast_1d", "atleast_2d"),
    *("split", "array_split", "hsplit"),
)
_JOINING = ("concatenate", "stack", "hstack", "vstack", "column_stack")


def _rearranged(function: Callable[..., Any], values: Any, *arguments: Any, **options: Any) -> Any:
    array = as_traced(values)
    places = function(places_of(array.shape), *arguments, **options)
    return list(map(array.rearranged, places)) if isinstance(places, list) else array.rearranged(places)


def _joined(function: Callable[..., Any], parts: Any, *arguments: Any, **options: Any) -> Traced:
    return joined(function, [as_traced(part) for part in parts], *arguments, **options)


def _reduced(operation: str, values: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    array = as_traced(values)
    kept = places_of(array.shape).sum(axis, keepdims=True).shape
    node = gather(operation, array.node, np.broadcast_to(places_of(kept), array.shape), math.prod(kept))
    return Traced(node, np.shape(places_of(array.shape).sum(axis, keepdims=keepdims)))


_sum, _max = partial(_reduced, ADD_AT), partial(_reduced, MAX_AT)


def _mean(values: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    sums = _sum(values, axis, keepdims=keepdims)
    return sums / (as_traced(values).size // sums.size)


def _average(values: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(values, axis)
    return _sum(as_traced(values) * weights, axis) / _sum(_full_like(values, weights), axis)


def _var(values: Traced, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    squares = _sum((values - _mean(values, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return squares / (values.size // squares.size - ddof)


def _prod(values: Any, axis: int | None = None) -> Any:
    return reduce(np.multiply, values.flatten() if axis is None else np.moveaxis(values, axis, 0))


def _cumsum(values: Traced, axis: int | None = None) -> Any:
    along: Any = values.flatten() if axis is None else values.swapaxes(axis, -1)
    steps = places_of(along.shape[-1:])
    places_of((*along.shape, len(steps)))  # It refuses a triangle that is too large.
    sums = _sum(elementwise("where", steps <= steps[:, None], along[..., None, :], 0), -1)
    return sums if axis is None else sums.swapaxes(axis, -1)


def _diff(values: Traced, n: int = 1, axis: int = -1) -> Any:
    along = values.swapaxes(axis, 0)
    for _ in range(n):
        along = along[1:] - along[:-1]
    return along.swapaxes(axis, 0)


def _dot(first: Any, second: Any) -> Any:
    left: Any = as_traced(first)
    right = as_traced(second)
    if not (left.ndim and right.ndim):
        return left * right
    if max(left.ndim, right.ndim) > 2:
        refuse_operation("a product of arrays with over two axes")
    if left.shape[-1] != right.shape[0]:
        raise ValueError(f"shapes {left.shape} and {right.shape} are not aligned for a product")
    return _sum(left * right, -1) if right.ndim == 1 else _sum(left[..., None] * right, -2)


def _norm(values: Any, ord: float | None = None, axis: int | None = None, *, keepdims: bool = False) -> Any:
    if ord is not None and axis is None and values.ndim > 1:
        refuse_operation("the norm of a matrix")
    if ord == math.inf:
        return _max(abs(values), axis, keepdims=keepdims)
    power = 2 if ord is None else ord
    sums = _sum((values if power == 2 else abs(values)) ** power, axis, keepdims=keepdims)
    # At 0 the root has no derivative. This gives it 0, as for the absolute value.
    return elementwise("where", sums == 0, 0, sums ** (1 / power))


def _clip(values: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for operation, bounds in (("maximum", (a_min, min)), ("minimum", (a_max, max))):
        values = reduce(partial(elementwise, operation), (bound for bound in bounds if bound is not None), values)
    return values


def _full_like(values: Any, fill_value: Any, dtype: Any = None) -> Traced:
    shape = as_traced(values).shape
    return Traced(as_traced(fill_value).broadcast(shape), shape)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = elementwise("where", condition, choice, default)
    return default


def _sinc(values: Any) -> Any:
    return elementwise("where", values == 0, 1, np.sin(math.pi * values) / (math.pi * values))


ARRAY_FUNCTIONS.update(
    {name: partial(_rearranged, getattr(np, name)) for name in _REARRANGING},
    **{name: partial(_joined, getattr(np, name)) for name in _JOINING},
    **dict.fromkeys(("max", "amax"), _max),
    **dict.fromkeys(("min", "amin"), lambda values, *more, **options: -_max(-values, *more, **options)),
    **dict.fromkeys(("dot", "matmul"), _dot),
    **dict.fromkeys(("round", "around"), lambda values, decimals=0: np.rint(values * 10**decimals) / 10**decimals),
    d=derivative,
    sum=_sum,
    mean=_mean,
    average=_average,
    var=_var,
    std=lambda *arguments, **options: np.sqrt(_var(*arguments, **options)),
    prod=_prod,
    any=lambda values, *more, **options: _sum(values != 0, *more, **options) > 0,
    all=lambda values, *more, **options: _sum(values == 0, *more, **options) == 0,
    cumsum=_cumsum,
    diff=_diff,
    trace=lambda values: _sum(values.diagonal()),
    outer=lambda first, second: as_traced(first).reshape(-1, 1) * as_traced(second).flatten(),
    norm=_norm,
    where=lambda condition, yes, no: elementwise("where", condition, yes, no),
    select=_select,
    clip=_clip,
    sinc=_sinc,
    polyval=lambda factors, values: reduce(lambda rest, factor: rest * values + factor, factors),
    full_like=_full_like,
    zeros_like=partial(_full_like, fill_value=0),
    empty_like=partial(_full_like, fill_value=0),
    ones_like=partial(_full_like, fill_value=1),
    shape=lambda values: values.shape,
    size=lambda values: values.size,
    ndim=lambda values: values.ndim,
)
