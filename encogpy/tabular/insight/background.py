"""A few rows that stand for a whole table, for explanations to compare with."""

from collections.abc import Sequence

import numpy as np

from encogpy.support.arrays import Floats

ROWS = 32
_MOST_SORTED = 2048


def background_of(x: Floats, weights: Floats | None, places: Sequence[slice]) -> Floats:
    """Each column has evenly spaced quantiles, in an order of its own. So no row of the table is kept."""
    random = np.random.default_rng(0)
    if weights is not None or len(x) > _MOST_SORTED:
        relative = None if weights is None else weights / weights.max()
        x = x[random.choice(len(x), _MOST_SORTED, p=None if relative is None else relative / relative.sum())]
    ranks = ((np.arange(ROWS) + 0.5) * len(x) / ROWS).astype(np.intp)
    background = random.permuted(np.sort(x, axis=0)[ranks], axis=0).astype(np.float64)
    for place in places:
        if place.stop - place.start > 1:
            background[:, place] = x[np.lexsort(x[:, place].T[::-1])[random.permutation(ranks)], place]
    return background
