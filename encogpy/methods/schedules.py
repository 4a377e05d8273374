"""How a learning rate changes over a run. The twin is in cl/update/step.cl."""

import math
from dataclasses import KW_ONLY

from encogpy.errors import OptionError
from encogpy.support.attributes import frozen
from encogpy.support.checks import real_number, whole_number


@frozen()
class Cosine:
    """The rate rises in a line from 0 over the share `warmup` of the `iterations`, and then falls by half a cosine.

    It ends at the share `final` of the rule's rate, and stays there. With mini-batches an iteration is an epoch, and
    the rate moves at every step. Loshchilov and Hutter (2017), without the restarts.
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

    def _share(self, iteration: float) -> float:
        """Of the rate, for the step that starts this far into the run."""
        done = min(iteration / self.iterations, 1)
        if done < self.warmup:
            return done / self.warmup
        return self.final + (1 - self.final) * math.sin(math.pi / 2 * (1 - done) / (1 - self.warmup)) ** 2
