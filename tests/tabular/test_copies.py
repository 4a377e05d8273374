"""Copies of rows, against a count of every value."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from encogpy.model.data.table import as_table
from encogpy.tabular.copies import copies_in


def originals_by_counting(rows):
    total, sizes = len(rows), Counter(rows)
    counts = [Counter(column) for column in zip(*rows, strict=True)]

    def expected(row):
        size = sizes[row]
        return total * math.prod(
            (c[value] - size + 1) / (total - size + 1) for c, value in zip(counts, row, strict=True)
        )

    return [rows.index(row) if expected(row) < 0.01 else place for place, row in enumerate(rows)]


@pytest.mark.parametrize("seed", range(40))
def test_equal_rows_are_copies_unless_chance_explains_them(seed):
    random = np.random.default_rng(seed)
    levels = random.choice([2, 3, 10, 1000], random.integers(1, 10))
    frame = pd.DataFrame({f"x{index}": random.geometric(1 / count, 300) / 2 for index, count in enumerate(levels)})
    frame["x0"] = "label " + frame["x0"].astype(str)
    frame = pd.concat([frame, frame.sample(random.choice([0, 1, 30, 900]), replace=True, random_state=seed)])

    found = copies_in(as_table(frame), range(len(levels)))

    wanted = originals_by_counting(list(frame.itertuples(index=False)))
    assert (None if found is None else list(found)) == (None if wanted == list(range(len(frame))) else wanted)
