"""Targets that are in proportion to each row's exposure. The networks learn rates, and never see the exposures.

Each function takes None for a model that has no exposure, and then changes nothing.
"""

import numpy as np

from encogpy.support.arrays import Floats


def as_rates(y: Floats, weights: Floats | None, exposures: Floats | None) -> tuple[Floats, Floats | None]:
    """Targets per exposure, weighted by it. To a Poisson loss that is the same as an offset of its logarithm."""
    if exposures is None:
        return y, weights
    return y / exposures[:, None], exposures if weights is None else weights * exposures


def from_rates(y: Floats, weights: Floats | None, exposures: Floats | None) -> tuple[Floats, Floats | None]:
    """The inverse of `as_rates`."""
    if exposures is None or weights is None:
        return y, weights
    return y * exposures[:, None], weights / exposures


def noise_growth(exposures: Floats | None) -> Floats | float:
    """What each row's deviation is multiplied by, as a column: the variance of a sum grows with its terms."""
    return 1.0 if exposures is None else np.sqrt(exposures)[:, None]


def at_exposures(rates: Floats, exposures: Floats | None) -> Floats:
    """Rows of rates, multiplied by each row's exposure."""
    return rates if exposures is None else rates * exposures[:, None]
