"""The weights of a mixture of recipes, by ensemble selection (Caruana, Niculescu-Mizil, Crew and Ksikes, 2004).

A mixture starts empty, and again and again takes one more share of the recipe that most lowers its held-out loss. The
weights are coarse and few, so they hardly overfit, and a recipe that is poor alone gets in if its errors are unlike.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from encogpy.nn.losses.catalog import as_loss
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.outcome import Outcome

_SHARES = 20
# One row that a recipe finds impossible must not outweigh thousands of others.
_LEAST_PROBABILITY = 1e-7

# Takes candidates by rows by outputs, and gives each candidate's loss.
_Measure: TypeAlias = Callable[[Floats], Floats]


def find_weights(outcomes: Sequence[Outcome], judges: Integers) -> Floats:
    """Return each recipe's weight, by the held-out rows of the judging folds. They add up to 1, and many are 0."""
    if len(outcomes) == 1:
        return np.ones(1)
    rows, outputs = _pool_outputs(outcomes, judges)
    outputs, measure = _prepare_loss(outcomes[0], rows, outputs)
    shares, total = np.zeros(len(outcomes)), np.zeros_like(outputs[0])
    for count in range(1, _SHARES + 1):
        with np.errstate(all="ignore"):
            losses = measure((total + outputs) / count)
        best = np.argmin(np.where(np.isnan(losses), np.inf, losses))
        shares[best] += 1
        total += outputs[best]
    return shares / _SHARES


def _pool_outputs(outcomes: Sequence[Outcome], judges: Integers) -> tuple[Integers, Floats]:
    """The judges' rows, and recipes by those by outputs. A row that several judges hold out gets their mean."""
    samples = [outcomes[0].judging_rows(fold) for fold in judges.tolist()]
    rows, counts = np.unique(np.concatenate(samples), return_counts=True)
    sums = np.zeros((len(outcomes), len(rows), outcomes[0].nets[0].sizes[-1]))
    for fold, sample in zip(judges.tolist(), samples, strict=True):
        sums[:, np.searchsorted(rows, sample)] += [outcome.judging_outputs(fold) for outcome in outcomes]
    return rows, sums / counts[:, None]


def _prepare_loss(outcome: Outcome, rows: Integers, outputs: Floats) -> tuple[Floats, _Measure]:
    """The outputs that the loss reads, and that loss. Of a classifier it reads only the true class's probability."""
    data, output = outcome.data, outcome.nets[0].activations[-1]
    targets = data.y[rows]
    weights = np.ones(len(rows)) if data.sample_weight is None else data.sample_weight[rows].astype(np.float64)
    if output.name == "softmax":
        probabilities = np.maximum(outputs[:, np.arange(len(rows)), targets], _LEAST_PROBABILITY)
        return probabilities, lambda mixed: -(np.log(mixed) @ weights)

    loss = as_loss(outcome.recipe.training.loss, output)
    is_present = ~np.isnan(targets)
    cell_weights = (weights[:, None] * is_present).ravel()
    filled = np.where(is_present, targets, np.nanmean(data.y, axis=0))
    return outputs, lambda mixed: loss.of_outputs(mixed, filled).reshape(len(mixed), -1) @ cell_weights
