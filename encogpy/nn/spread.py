"""How large a model's errors are at each row, up to a factor that held-out residuals settle."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from encogpy.nn.stacked import Stack, StackedModel
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats

# In training ranges. Further out, intervals say nothing anyway.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class Spread:
    """Small networks that read a row's inputs and predictions, and give the logarithm of each target's deviation.

    `weights` is members by weights. `ends` has the least and the greatest of what they read in training, and their
    deviations are in units of `sizes`. All of it is in the model's encoded units.
    """

    topology: Topology
    weights: Floats
    ends: Floats
    sizes: Floats

    @cached_property
    def _networks(self) -> StackedModel:
        return StackedModel([Stack(1.0, self.topology, self.weights)])

    def deviations(self, x: Floats, predicted: Floats, disagreement: Floats) -> Floats:
        """The learned ones hold where there were rows. Away from those, two other signs take over.

        Between the rows, an ensemble's members disagree. Outside them, the deviation grows to that of the target
        itself at one whole range's distance.
        """
        low, high = self.ends
        read = np.hstack([x, predicted])
        within = np.clip(read, low, high)
        logarithms = self._networks.outputs(within)[0]
        with np.errstate(over="ignore"):
            outside = np.abs(read - within) / np.where(high > low, high - low, np.inf)
        distance = np.linalg.norm(np.nan_to_num(np.minimum(outside[:, : x.shape[1]], _FARTHEST)), axis=1, keepdims=True)
        learned = np.maximum(self.sizes * np.exp(logarithms), disagreement)
        deviations: Floats = np.hypot(learned, 2 * distance**2 / (1 + distance))
        return deviations
