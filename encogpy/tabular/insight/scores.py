"""Scores of predictions, as scikit-learn defines them. One that the rows cannot give is left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.model.encoding import Encoding
from encogpy.model.losses import LEAST_PROBABILITY
from encogpy.support.arrays import Flags, Floats, Integers

Scores: TypeAlias = dict[str, float]


@dataclass(frozen=True)
class Predictions:
    """Values beside their targets, or probabilities beside class indices. `names` are the targets or the classes."""

    outputs: Floats
    truth: NDArray[Any]
    weights: Floats | None
    names: Sequence[str]

    @property
    def classifies(self) -> bool:
        return self.truth.ndim == 1

    def of(self, rows: Flags) -> "Predictions":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, outputs=self.outputs[rows], truth=self.truth[rows], weights=weights)

    @np.errstate(all="ignore")
    def scores(self) -> Scores:
        weights = np.ones(len(self.truth)) if self.weights is None else self.weights / self.weights.max()
        found = _classification(self, weights) if self.classifies else _regression(self, weights)
        return {name: float(value) for name, value in found.items() if math.isfinite(value)}

    def baseline(self, encoding: Encoding) -> Scores:
        """The scores of always predicting the training rows' mean, or their shares of the classes."""
        constant = encoding._targets[0].shares or encoding._scaling[0]
        return replace(self, outputs=np.broadcast_to(constant, self.outputs.shape)).scores()

    def spread(self, parts: Integers) -> Scores:
        """The standard deviation of each score over the parts."""
        each = [self.of(parts == part).scores() for part in np.unique(parts)]
        values = {name: [scores[name] for scores in each if name in scores] for name in self.scores()}
        return {name: _deviation(np.array(found)) for name, found in values.items() if len(found) > 1}


def _size_of(values: Floats) -> float:
    """A power of two, by which values divide exactly."""
    return math.ldexp(0.5, math.frexp(np.abs(values).max())[1])


def _deviation(values: Floats) -> float:
    return _size_of(values) * float(np.std(values / _size_of(values), ddof=1))


def _regression(predictions: Predictions, weights: Floats) -> Scores:
    scores = {}
    for name, outputs, truth in zip(predictions.names, predictions.outputs.T, predictions.truth.T, strict=True):
        # Divided first, because the squares of very large or very small values would not fit.
        size = _size_of(truth)
        outputs, truth = outputs / size, truth / size
        error = np.average((outputs - truth) ** 2, weights=weights)
        variance = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
        suffix = f"[{name}]" if len(predictions.names) > 1 else ""
        scores[f"rmse{suffix}"] = size * math.sqrt(error)
        scores[f"mae{suffix}"] = size * float(np.average(np.abs(outputs - truth), weights=weights))
        scores[f"r2{suffix}"] = float(1 - error / variance) if np.ptp(truth[weights > 0]) else math.nan
    return scores


def _classification(predictions: Predictions, weights: Floats) -> Scores:
    outputs, truth = predictions.outputs, predictions.truth
    right = np.clip(outputs[np.arange(len(truth)), truth], LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    scores = {
        "accuracy": float(np.average(outputs.argmax(axis=1) == truth, weights=weights)),
        "log_loss": float(np.average(-np.log(right), weights=weights)),
    }
    return scores | _ranking(outputs[:, 1], truth == 1, weights) if outputs.shape[1] == 2 else scores


def _ranking(confidence: Floats, positive: Flags, weights: Floats) -> Scores:
    """Lower the threshold through the distinct confidences. Rows that tie pass it together."""
    order = np.argsort(-confidence, kind="stable")
    order = order[weights[order] > 0]
    ends = np.append(np.flatnonzero(np.diff(confidence[order])), len(order) - 1)
    hits, alarms = (np.append(0, np.cumsum((weights * side)[order])[ends]) for side in (positive, ~positive))
    if not (hits[-1] and alarms[-1]):
        return {}
    return {
        "roc_auc": np.diff(alarms) @ (hits[1:] + hits[:-1]) / (2 * hits[-1] * alarms[-1]),
        "average_precision": np.diff(hits) @ (hits[1:] / (hits[1:] + alarms[1:])) / hits[-1],
    }
