"""Scores for each class of a classifier, and for each label of a multi-label model."""

import numpy as np

from encogpy.support.arrays import Floats, Integers


def key_of(score: str, name: str) -> str:
    """That of one class's or one label's score among a model's `scores`."""
    return f"{score}[{name}]"


def precision_recall_f1(hits: Floats, called: Floats, actual: Floats) -> dict[str, Floats]:
    """From the weights of the rows that are rightly called, that are called, and that should be. Of none it is 0."""

    def ratio(above: Floats, below: Floats) -> Floats:
        return np.asarray(above / np.where(below > 0, below, np.inf))

    return {"precision": ratio(hits, called), "recall": ratio(hits, actual), "f1": ratio(2 * hits, called + actual)}


def by_class(truth: Integers, called: Integers, weights: Floats, names: list[str]) -> dict[str, float]:
    """Those of the classes that some row has or is called, and the mean of their F1."""
    pairs = (truth, weights * (truth == called)), (called, weights), (truth, weights)
    hits, calls, actual = (np.bincount(classes, each, len(names)).astype(np.float64) for classes, each in pairs)
    found, present = precision_recall_f1(hits, calls, actual), np.flatnonzero(calls + actual)
    each = {key_of(score, names[place]): float(values[place]) for place in present for score, values in found.items()}
    return {"f1_macro": float(found["f1"][present].mean()), **each} if len(present) else {}
