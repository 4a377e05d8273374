"""Statistics of values by group, such as by series."""

import numpy as np

from encogpy.support.arrays import Floats, Integers


def group_means(groups: Integers, values: Floats, count: int) -> Floats:
    """The mean of each of `count` groups, or NaN for one with no values."""
    sizes = np.bincount(groups, minlength=count)
    return np.bincount(groups, values, count) / np.where(sizes > 0, sizes, np.nan)


def group_quantiles(groups: Integers, values: Floats, count: int, level: float, *, spared: int = 0) -> Floats:
    """A quantile of each of `count` groups, or NaN for one with no values. It is not one of the `spared` largest."""
    sizes = np.bincount(groups, minlength=count)
    ordered = np.append(values[np.lexsort([values, groups])], np.nan)
    ranks = np.minimum(np.floor(level * (sizes - 1)).astype(np.intp), sizes - 1 - spared)
    return ordered[np.where(ranks >= 0, np.cumsum(sizes) - sizes + ranks, -1)]
