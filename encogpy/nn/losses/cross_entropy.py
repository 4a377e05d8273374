"""Losses for outputs that are probabilities."""

import numpy as np

from encogpy.nn.features import Feature
from encogpy.nn.formulas import log_softmax, sigmoid
from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Floats
from encogpy.support.attributes import frozen

# A probability that has rounded to 0 counts as this.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


@frozen()
class CrossEntropy(Loss):
    """Its targets are probabilities. Taken from the sums, it stays exact where the outputs round to 0 or 1."""

    name = "cross_entropy"
    from_sums = True

    def of_outputs(self, outputs: Floats, targets: Floats) -> Floats:
        loss: Floats = -targets * np.log(np.maximum(outputs, LEAST_PROBABILITY))
        return loss if self.needs_row else loss - (1 - targets) * np.log(np.maximum(1 - outputs, LEAST_PROBABILITY))

    def features(self, outputs: int) -> list[Feature]:
        return []  # Every engine has a softmax's row whole.


@frozen()
class BinaryCrossEntropy(CrossEntropy):
    """For sigmoid outputs, each of which is a probability of its own."""

    kernel = "binary_cross_entropy"

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        loss = np.maximum(values, 0) - targets * values + np.log1p(np.exp(-np.abs(values)))
        return loss, sigmoid(values) - targets


@frozen()
class CategoricalCrossEntropy(CrossEntropy):
    """For a softmax output, whose row is one distribution."""

    kernel = "categorical_cross_entropy"
    needs_row = True

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        logarithms = log_softmax(values)
        return -targets * logarithms, np.exp(logarithms) * targets.sum(axis=-1, keepdims=True) - targets
