"""Scores of predictions, as scikit-learn defines them. One that the rows cannot give is left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.nn.exposures import at_exposures
from encogpy.nn.losses.cross_entropy import LEAST_PROBABILITY
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.encoding import Encoding
from encogpy.tabular.insight.label_scores import by_class, key_of, precision_recall_f1

Scores: TypeAlias = dict[str, float]
# Ends the names of the scores of the labels that a threshold gives.
AT_THRESHOLD = "_at_threshold"


@dataclass(frozen=True)
class Predictions:
    """Values beside their targets, or probabilities beside class indices. `names` are the targets or the classes.

    A target that is missing is NaN. A row's label is its likeliest class. Of two classes, the scores "at the threshold"
    call a row `positive` where that one's probability reaches the `threshold`, of which each row may have its own.
    """

    outputs: Floats
    truth: NDArray[Any]
    weights: Floats | None
    names: Sequence[str]
    positive: int = 1
    threshold: float | Floats = 0.5
    # Over their mean. The outputs include them already.
    exposures: Floats | None = None
    # Whether each target is 0 or 1, and its output a probability.
    is_multilabel: bool = False

    @property
    def are_amounts(self) -> bool:
        """Whether they are those of a regression."""
        return not (self.classifies or self.is_multilabel)

    @property
    def classifies(self) -> bool:
        """Whether the truth is classes, and not numbers."""
        return self.truth.ndim == 1

    @property
    def has_two_classes(self) -> bool:
        """Whether thresholds and their scores apply."""
        return self.classifies and self.outputs.shape[1] == 2

    @property
    def relative_weights(self) -> Floats:
        """The row weights, at a size whose sums fit."""
        return np.ones(len(self.truth)) if self.weights is None else self.weights / (self.weights.max() or 1)

    def of(self, rows: Flags | Integers) -> "Predictions":
        """Those of some rows."""
        weights = None if self.weights is None else self.weights[rows]
        threshold = self.threshold[rows] if isinstance(self.threshold, np.ndarray) else self.threshold
        exposures = None if self.exposures is None else self.exposures[rows]
        outputs, truth = self.outputs[rows], self.truth[rows]
        return replace(self, outputs=outputs, truth=truth, weights=weights, threshold=threshold, exposures=exposures)

    def of_label(self, target: int) -> "Predictions":
        """One of several yes-or-no targets as two classes, in the rows that have it."""
        present = self.of(~np.isnan(self.truth[:, target]))
        yes, names = present.outputs[:, target], (f"not {self.names[target]}", self.names[target])
        return Predictions(
            np.column_stack([1 - yes, yes]), present.truth[:, target].astype(np.intp), present.weights, names
        )

    @np.errstate(all="ignore")
    def scores(self) -> Scores:
        """Each score that these rows can give, by name."""
        if self.classifies:
            called = self.outputs.argmax(axis=1)
            found = _classification(self) | by_class(self.truth, called, self.relative_weights, list(self.names))
        else:
            found = _multilabel(self) if self.is_multilabel else _regression(self)
        return {name: float(value) for name, value in found.items() if math.isfinite(value)}

    def baseline(self, encoding: Encoding) -> Scores:
        """The scores of always predicting the training rows' mean or shares. The threshold passes every row."""
        constant = np.broadcast_to(encoding.usual_outputs, self.outputs.shape)
        return replace(self, outputs=at_exposures(constant, self.exposures), threshold=0.0).scores()

    def spread(self, parts: Integers) -> Scores:
        """The standard deviation of each score over the parts."""
        each = [self.of(parts == part).scores() for part in np.unique(parts)]
        values = {name: [scores[name] for scores in each if name in scores] for name in self.scores()}
        return {name: _deviation(np.array(found)) for name, found in values.items() if len(found) > 1}

    def curve(self) -> "ThresholdCurve":
        """Lower the threshold through the distinct probabilities. Rows that tie pass it together."""
        confidence = self.outputs[:, self.positive]
        is_positive = self.truth == self.positive
        weights = self.relative_weights
        order = np.argsort(-confidence, kind="stable")
        order = order[weights[order] > 0]
        ends = np.flatnonzero(np.diff(confidence[order], append=-math.inf))
        hits, alarms = (np.cumsum((weights * side)[order])[ends] for side in (is_positive, ~is_positive))
        return ThresholdCurve(confidence[order][ends], hits, alarms)

    def with_thresholds_by_others(self, parts: Integers) -> "Predictions":
        """Give each part the threshold that the other parts choose, so that its scores are not flattered."""
        thresholds = np.empty(len(parts))
        for part in np.unique(parts):
            others = parts != part
            thresholds[~others] = self.of(others).curve().best_threshold() if others.any() else 0.5
        return replace(self, threshold=thresholds)

    def summary(
        self, split: str, parts: Integers, encoding: Encoding | None, threshold: float | None
    ) -> dict[str, Any]:
        """A model's `scores`."""
        found: dict[str, Any] = {"rows": len(parts), "split": split, **self.scores()}
        if self.has_two_classes:
            found["threshold"] = 0.5 if threshold is None else threshold
            found["positive"] = encoding.positive if encoding else self.positive
        has_baseline = encoding is not None and encoding.matches_by_name
        return found | {
            "spread": self.spread(parts),
            "baseline": self.baseline(encoding) if encoding and has_baseline else {},
        }


class ThresholdCurve(NamedTuple):
    """The weight of the positive rows and of the others that reach each threshold, from the highest down."""

    thresholds: Floats
    hits: Floats
    alarms: Floats

    @property
    def has_both_classes(self) -> bool:
        """Whether there are positive rows and others."""
        return bool(len(self.hits) and self.hits[-1] and self.alarms[-1])

    @property
    def precision(self) -> Floats:
        """At each threshold, the proportion of the rows that reach it which are positive."""
        return self.hits / (self.hits + self.alarms)

    def best_threshold(self) -> float:
        """By F1, and halfway to the next probability below."""
        if not self.has_both_classes:
            return 0.5
        best = int(np.argmax(self.hits / (self.hits + self.alarms + self.hits[-1])))
        return float(np.append(self.thresholds, 0)[best : best + 2].mean())


def _size_of(values: Floats) -> float:
    """A power of two, by which values divide exactly."""
    return math.ldexp(0.5, math.frexp(np.abs(values).max())[1])


def _deviation(values: Floats) -> float:
    return _size_of(values) * float(np.std(values / _size_of(values), ddof=1))


def _median(values: Floats, weights: Floats) -> float:
    """As if each value were repeated by its weight."""
    order = np.argsort(values)
    covered = np.cumsum(weights[order])
    middle = np.searchsorted(covered, covered[-1] / 2 * (1 + np.array([-1e-12, 1e-12])))
    return float(values[order[middle]].mean())


def _regression(predictions: Predictions) -> Scores:
    scores = {}
    row_weights = predictions.relative_weights
    for name, outputs, truth in zip(predictions.names, predictions.outputs.T, predictions.truth.T, strict=True):
        if not (present := ~np.isnan(truth) & (row_weights > 0)).any():
            continue
        # Divided first, because the squares of very large or very small values would not fit.
        size = _size_of(truth[present])
        outputs = outputs[present] / size
        truth = truth[present] / size
        weights = row_weights[present]
        error = np.average((outputs - truth) ** 2, weights=weights)
        variance = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
        suffix = f"[{name}]" if len(predictions.names) > 1 else ""
        scores[f"rmse{suffix}"] = size * math.sqrt(error)
        scores[f"mae{suffix}"] = size * float(np.average(np.abs(outputs - truth), weights=weights))
        scores[f"r2{suffix}"] = float(1 - error / variance) if np.ptp(truth) else math.nan
        # Values of both signs may add up to nearly nothing.
        if truth.min() >= 0:
            scores[f"total_ratio{suffix}"] = float(weights @ outputs / (weights @ truth))
        if truth.min() > 0:
            scores[f"median_relative_error{suffix}"] = _median(np.abs(outputs - truth) / truth, weights)
    return scores


def _multilabel(predictions: Predictions) -> Scores:
    """A row is right only if all its labels are. A score with no label's name is the mean over the labels."""
    truth, weights = predictions.truth, predictions.relative_weights
    cells, is_called = weights[:, None] * ~np.isnan(truth), predictions.outputs > 0.5
    is_wrong = (is_called != truth) & ~np.isnan(truth)
    counts = np.array([np.sum(cells * which, axis=0) for which in (is_called & (truth == 1), is_called, truth == 1)])
    each = {place: _classification(predictions.of_label(place)) for place in np.flatnonzero(cells.any(axis=0)).tolist()}
    by_calls = precision_recall_f1(*counts)
    for place, found in each.items():
        found |= {score: values[place] for score, values in by_calls.items()}

    def mean_of(score: str) -> float:
        return float(np.mean([found[score] for found in each.values() if score in found] or math.nan))

    return {
        "accuracy": float(np.average(~is_wrong.any(axis=1), weights=weights)),
        "hamming_loss": float(np.sum(cells * is_wrong) / cells.sum()),
        **{score: mean_of(score) for score in ("log_loss", "roc_auc", "average_precision")},
        "f1_macro": mean_of("f1"),
        "f1_micro": float(precision_recall_f1(*counts.sum(axis=1))["f1"]),
        **{
            key_of(score, predictions.names[place]): value
            for place, found in each.items()
            for score, value in found.items()
            if not score.endswith(AT_THRESHOLD)
        },
    }


def _classification(predictions: Predictions) -> Scores:
    outputs, truth, weights = predictions.outputs, predictions.truth, predictions.relative_weights
    right = np.clip(outputs[np.arange(len(truth)), truth], LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    scores = {
        "accuracy": float(np.average(outputs.argmax(axis=1) == truth, weights=weights)),
        "log_loss": float(np.average(-np.log(right), weights=weights)),
    }
    if not predictions.has_two_classes or not (curve := predictions.curve()).has_both_classes:
        return scores
    hits, alarms = np.append(0, curve.hits), np.append(0, curve.alarms)
    scores["roc_auc"] = np.diff(alarms) @ (hits[1:] + hits[:-1]) / (2 * hits[-1] * alarms[-1])
    scores["average_precision"] = np.diff(hits) @ curve.precision / hits[-1]
    positive = predictions.positive
    labellings = {"": outputs.argmax(axis=1) == positive, AT_THRESHOLD: outputs[:, positive] >= predictions.threshold}
    for suffix, is_called in labellings.items():
        found, called = weights @ (is_called & (truth == positive)), weights @ is_called
        scores[f"precision{suffix}"] = found / called if called else 0.0
        scores[f"recall{suffix}"] = found / hits[-1]
        scores[f"f1{suffix}"] = 2 * found / (called + hits[-1])
    return scores
