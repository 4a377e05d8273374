"""How a learning rate changes over a run. This is the reference implementation for cl/update/step.cl."""

import math
from dataclasses import KW_ONLY

from encogpy.errors import OptionError
from encogpy.support.attributes import frozen
from encogpy.support.checks import real_number, whole_number


@frozen()
class Cosine:
    """A learning rate that rises in a line from 0, and then falls by half a cosine.

    With mini-batches an iteration is an epoch, and the rate moves at every step. Loshchilov and Hutter (2017), without
    the restarts.

    Parameters
    ----------
    iterations : int
        The length of the schedule. After it, the rate stays where it has ended.
    warmup : float, default 0.0
        The proportion of the iterations over which the rate rises, below 1.
    final : float, default 0.0
        The last rate, as a proportion of the method's.

    Raises
    ------
    OptionError
        If a setting is out of range.

    Examples
    --------
    >>> eg.Adam(0.01, schedule=eg.Cosine(100, warmup=0.1)).schedule
    Cosine(iterations=100, warmup=0.1, final=0.0)
    """

    iterations: int
    warmup: float = 0.0
    _: KW_ONLY
    final: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "iterations", whole_number("A schedule's iterations", self.iterations, at_least=1))
        object.__setattr__(self, "warmup", real_number("warmup", self.warmup, at_least=0, below=1))
        object.__setattr__(self, "final", real_number("final", self.final, at_least=0))
        if self.final > 1:
            raise OptionError(f"final is a share of the learning rate, and so at most 1, not {self.final!r}.")

    def factor_at(self, iteration: float) -> float:
        """The factor on the rate, for the step that starts this far into the run."""
        done = min(iteration / self.iterations, 1)
        if done < self.warmup:
            return done / self.warmup
        return self.final + (1 - self.final) * math.sin(math.pi / 2 * (1 - done) / (1 - self.warmup)) ** 2
