"""Which of the losses with a log link suits a table's targets, by their values alone."""

import numpy as np

from encogpy.nn.losses.deviances import Deviance, Gamma, Poisson, Tweedie
from encogpy.support.arrays import Floats

_MANY_ZEROS = 0.2
# Whole numbers beside many zeros are amounts if their median is above this. They vary far more than counts do.
_LARGEST_USUAL_COUNT = 5
# A greater power heeds the large amounts less, which costs squared error.
_POWER = 1.2
_LEAST_SKEW, _LEAST_SKEW_OF_COUNTS = 1.0, 0.5


def skew_of(values: Floats) -> float:
    """The third standardised moment of the values that are present, or 0 if they do not vary."""
    values = values[~np.isnan(values)]
    if not len(values) or values.min() == values.max():
        return 0.0
    deviations = values / np.abs(values).max()
    deviations -= deviations.mean()
    return float(np.mean(deviations**3) / np.mean(deviations**2) ** 1.5)


def suited_deviance(truth: Floats, *, has_exposure: bool = False) -> Deviance:
    """Return Poisson's for counts, the gamma for positive amounts, and else Tweedie's. `truth` is rows by targets."""
    values = truth[~np.isnan(truth)]
    positive = values[values > 0]
    zeros = 1 - len(positive) / len(values)
    if len(positive) and not np.any(values % 1):
        are_amounts = zeros >= _MANY_ZEROS and np.median(positive) > _LARGEST_USUAL_COUNT
        if not are_amounts and (has_exposure or values.min() <= 1):
            return Poisson()
    return Tweedie(_POWER) if zeros else Gamma()


def why_log_link(truth: Floats) -> str:
    """Say what makes all these targets suit a log link, as in "they are counts". It is empty if one does not."""
    are_counts = isinstance(suited_deviance(truth), Poisson)
    has_many_zeros = []
    for values in truth.T:
        values = values[~np.isnan(values)]
        # A target of two values is a flag.
        if values.min(initial=0) < 0 or len(np.unique(values)) < 3:
            return ""
        has_many_zeros.append(np.mean(values == 0) >= _MANY_ZEROS)
        if not has_many_zeros[-1] and skew_of(values) < (_LEAST_SKEW_OF_COUNTS if are_counts else _LEAST_SKEW):
            return ""
    if are_counts:
        return "the values are counts"
    return f"the values are {'often 0' if all(has_many_zeros) else 'skewed'} and never negative"
