"""Encog's vector of slots: what each layer holds beside its neurons, and which slots feed which.

A layer's slots are its neurons, then a bias if it has one, then its context. The output layer's come first in the
vector, and the input layer's last. So what a layer reads lies in one piece, in a shortcut network too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from encogpy.errors import OptionError
from encogpy.support.arrays import Integers
from encogpy.support.checks import one_of


@dataclass(frozen=True)
class Context:
    """Slots that carry values from one row to the next.

    `counts` has an entry for each layer, input first. `offsets` and `sizes` are Encog's contextTargetOffset and
    contextTargetSize, output first. `start` is what the slots hold before the first row of a prediction.
    """

    counts: tuple[int, ...]
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]
    start: tuple[float, ...]


@dataclass(frozen=True)
class Wiring:
    """`biases` has the value of each layer's bias slot, input first, or None where there is none.

    With `shortcut`, a layer reads all earlier layers, and only the input layer has a bias.
    """

    biases: tuple[float | None, ...]
    shortcut: bool = False
    context: Context | None = None

    @classmethod
    def usual(cls, layers: int, shortcut: bool = False) -> "Wiring":
        return cls((1.0, *[None if shortcut else 1.0] * (layers - 2), None), shortcut)

    @classmethod
    def recurrent(cls, sizes: Sequence[int], pattern: str) -> "Wiring":
        """The tables of Encog's ElmanPattern and JordanPattern."""
        if len(sizes) != 3:
            raise OptionError(f"An Elman or a Jordan network has one hidden layer, not {len(sizes) - 2}.")
        inputs, hidden, outputs = sizes
        if one_of("context", pattern, ("elman", "jordan")) == "elman":
            context = Context((hidden, 0, 0), (0, outputs + hidden + inputs + 2, 0), (0, hidden, 0), (0.0,) * hidden)
        else:
            context = Context((0, outputs, 0), (outputs + hidden + 1, 0, 0), (outputs, 0, 0), (0.0,) * outputs)
        return replace(cls.usual(3), context=context)


class Slots:
    """Where everything lies in the vector. Lists over the layers have the input first."""

    def __init__(self, sizes: Sequence[int], wiring: Wiring) -> None:
        context = wiring.context
        contexts = context.counts if context else (0,) * len(sizes)
        _require_consistent(sizes, wiring)
        self.counts = [
            size + (bias is not None) + extra for size, bias, extra in zip(sizes, wiring.biases, contexts, strict=True)
        ]
        self.total = sum(self.counts)
        self.starts = [self.total - end for end in accumulate(self.counts)]
        biased = [layer for layer, bias in enumerate(wiring.biases) if bias is not None]
        self.biases = np.array([self.starts[layer] + sizes[layer] for layer in biased], np.intp)
        self.bias_values = np.array([wiring.biases[layer] for layer in biased], np.float64)
        ends = [start + count for start, count in zip(self.starts, self.counts, strict=True)]
        held = sorted(slot for end, extra in zip(ends, contexts, strict=True) for slot in range(end - extra, end))
        self.context = np.array(held, np.intp)
        # For each context slot, the slot whose value it takes to the next row.
        self.feeds = self._feeds(context) if context else self.context

    def _feeds(self, context: Context) -> Integers:
        """Follow Encog's copies. Each starts one layer nearer the output than it was meant to, but for the last."""
        origin = {slot: slot for slot in self.context.tolist()}
        index = self.starts[::-1]
        for entry in reversed(range(len(index))):
            source = index[max(entry - 1, 0)]
            target = context.offsets[entry]
            size = context.sizes[entry]
            if not size:
                continue
            if not (0 < size <= self.total - source and all(slot in origin for slot in range(target, target + size))):
                raise OptionError("The context tables point outside the context slots.")
            if target < index[entry]:
                raise OptionError("A context that is read in the same row that fills it is not supported.")
            for step in range(size):
                origin[target + step] = origin.get(source + step, source + step)
        return np.array(list(origin.values()), np.intp)


def _require_consistent(sizes: Sequence[int], wiring: Wiring) -> None:
    context = wiring.context
    tables = [wiring.biases, *((context.counts, context.offsets, context.sizes) if context else ())]
    if any(len(table) != len(sizes) for table in tables):
        raise OptionError(f"The tables of biases and contexts need an entry for each of {len(sizes)} layers.")
    if not all(math.isfinite(value or 0) for value in (*wiring.biases, *(context.start if context else ()))):
        raise OptionError("A bias or context value is not finite.")
    if context and (min(context.counts) < 0 or not 0 < len(context.start) == sum(context.counts)):
        raise OptionError("The context slots and their values differ in number.")
    if wiring.shortcut and wiring != Wiring.usual(len(sizes), shortcut=True):
        raise OptionError("A shortcut network has one bias of 1, in its input layer, and no context.")
