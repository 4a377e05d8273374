"""The peers' update rules, written once for any array library `xp`. State is two arrays for each parameter."""

from collections.abc import Callable
from typing import Any

from benchmarks.workloads import Workload

BACKPROP_RATE, MOMENTUM = 0.001, 0.9


def first_state(xp: Any, workload: Workload, weights: Any) -> tuple[Any, Any]:
    return xp.zeros_like(weights) + 0.01 * (workload.method == "irprop+"), xp.zeros_like(weights)


def rule_of(workload: Workload, count: Any, rose: Any) -> tuple[Callable[..., tuple[Any, ...]], Any]:
    """The rule of a workload, and its last argument: the number of the step, or whether the loss rose."""
    return {"irprop+": (irprop_plus, rose), "adam": (adam, count), "backprop": (backprop, count)}[workload.method]


def backprop(xp: Any, weights: Any, gradient: Any, change: Any, unused: Any, count: Any) -> tuple[Any, ...]:
    change = MOMENTUM * change - BACKPROP_RATE * gradient
    return weights + change, change, unused


def irprop_plus(xp: Any, weights: Any, gradient: Any, step: Any, last_sign: Any, rose: Any) -> tuple[Any, ...]:
    sign = xp.sign(gradient)
    agreement = sign * last_sign
    flipped = agreement < 0
    new_step = xp.clip(xp.where(flipped, step * 0.5, xp.where(agreement > 0, step * 1.2, step)), 1e-6, 50.0)
    change = xp.where(flipped, last_sign * step * rose, -sign * new_step)
    return weights + change, new_step, sign * ~flipped


def adam(xp: Any, weights: Any, gradient: Any, mean: Any, square: Any, count: Any) -> tuple[Any, ...]:
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient * gradient
    rate = 0.001 / (1 - 0.9**count)
    return weights - rate * mean / (xp.sqrt(square / (1 - 0.999**count)) + 1e-8), mean, square
