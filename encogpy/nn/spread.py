"""Small networks beside a model, and how large its errors are at each row by them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from encogpy.nn.stacked import Stack, StackedModel
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Flags, Floats

# In training ranges. Further out, intervals say nothing anyway.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class Head:
    """Small networks that read a row's encoded inputs and predictions.

    `weights` is members by weights. `ends` has the least and the greatest of what they read in training, and `sizes`
    the unit of each output.
    """

    topology: Topology
    weights: Floats
    ends: Floats
    sizes: Floats

    @cached_property
    def _networks(self) -> StackedModel:
        return StackedModel([Stack(1.0, self.topology, self.weights)])

    def outputs(self, x: Floats, predicted: Floats) -> Floats:
        """Return the members' mean, before the `sizes`. Beyond the ends it stands still."""
        return self._networks.outputs(np.clip(np.hstack([x, predicted]), *self.ends))[0]


@dataclass(frozen=True, eq=False)
class Spread(Head):
    """A head that gives the logarithm of each target's deviation, up to a factor that held-out residuals settle."""

    def deviations(
        self, x: Floats, predicted: Floats, disagreement: Floats, is_unknown: Flags | bool = False
    ) -> Floats:
        """The learned ones hold where there were rows. Away from those, two other signs take over.

        Between the rows, an ensemble's members disagree. Outside them, the deviation grows to that of the target
        itself at one whole range's distance. An input that `is_unknown` lies at no distance.
        """
        low, high = self.ends[:, : x.shape[1]]
        with np.errstate(over="ignore"):
            outside = np.abs(x - np.clip(x, low, high)) / np.where(high > low, high - low, np.inf)
        outside = np.where(is_unknown, 0, np.nan_to_num(np.minimum(outside, _FARTHEST)))
        distance = np.linalg.norm(outside, axis=1, keepdims=True)
        learned = np.maximum(self.sizes * np.exp(self.outputs(x, predicted)), disagreement)
        deviations: Floats = np.hypot(learned, 2 * distance**2 / (1 + distance))
        return deviations
