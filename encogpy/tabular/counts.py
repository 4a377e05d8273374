"""Whether small whole numbers in a target count something, or are the codes of classes.

The column's name settles it if it can. Otherwise counts show by their frequencies, which rise to one peak and thin out
behind it, and by the inputs, whose means move one way from each value to the next.
"""

import re

import numpy as np

from encogpy.support.arrays import Floats, Integers
from encogpy.tables.table import Table


def _words_in(text: str) -> list[str]:
    """The words of a name in any usual style, in lower case."""
    return [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#", text)]


_OF_CLASSES = _words_in(
    "class label digit category cat type kind code id group cluster segment species variety cultivar grade stage "
    "status state level rating stars severity choice"
)
_OF_COUNTS = _words_in(
    "count counts cnt nb qty quantity total freq frequency claims visits orders purchases children kids goals "
    "accidents crashes defects failures errors calls clicks events cases deaths births units items sales awards "
    "complaints admissions arrivals incidents trips tickets rooms bedrooms cars days times"
)
# These count what follows them, as in "number of doors". At the end they name a thing, as in "route number".
_COUNTING_PREFIXES = frozenset({"n", "no", "nr", "num", "number", "#"})
# The greatest value is rare: at most this proportion of the rows, and of those of the commonest value.
_THIN, _THIN_BESIDE_PEAK = 0.1, 0.25
# Counts have no end of their own. If the next value is missing, it was to be expected in at most this many rows.
_MOST_MISSED, _MOST_MISSED_AFTER_THREE = 3, 1
# Counts that stop at a cap have their mean below this proportion of it. Grades on a scale lie about its middle.
_HIGHEST_MEAN = 0.42
_STANDARD_ERRORS = 3
_MOST_ROWS, _MOST_INPUTS = 20_000, 200


def why_counts(table: Table, target: int, inputs: list[int]) -> str:
    """Return the reason to take whole numbers that run up from 0 or 1 for counts. It is empty if they are classes."""
    values = table.numbers(target)
    rows = np.flatnonzero(~np.isnan(values))
    least = int(values[rows].min())
    frequencies = np.bincount((values[rows] - least).astype(np.intp)).astype(np.float64)
    words = _words_in(table.names[target])
    if set(words[-1:]).intersection(_OF_CLASSES):
        return ""
    if set(words).intersection(_OF_COUNTS) or _COUNTING_PREFIXES.intersection(words[:-1]):
        return "its name says so"
    if set(words).intersection(_OF_CLASSES) or not _has_thin_tail(frequencies):
        return ""

    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    steady, turning = _count_trends(table, inputs, rows, (values[rows] - least).astype(np.intp))
    if 2 * turning >= max(1, steady):
        return ""
    peters_out = frequencies[-1] ** 2 / frequencies[-2] <= (
        _MOST_MISSED if len(frequencies) > 3 else _MOST_MISSED_AFTER_THREE
    )
    if peters_out and (least == 0 or (len(frequencies) > 5 and steady)):
        return "the greater ones are ever rarer"
    leans_low = values[rows].mean() < _HIGHEST_MEAN * (len(frequencies) - 1)
    is_capped_count = least == 0 and len(frequencies) > 3 and leans_low and steady
    return "the greater ones are ever rarer, and the inputs put them in order" if is_capped_count else ""


def _has_thin_tail(frequencies: Floats) -> bool:
    """Whether they rise to one peak and then fall, as far as chance allows, and end low. The last may be a cap."""
    peak = int(np.argmax(frequencies))
    steps = np.diff(frequencies) / np.sqrt(frequencies[1:] + frequencies[:-1])
    # Zeros may be in excess, so the values after them may have a peak of their own.
    if peak == 0:
        peak = 1 + int(np.argmax(frequencies[1:]))
    has_one_peak = np.all(steps[1:peak] > -_STANDARD_ERRORS) and np.all(steps[peak:-1] < _STANDARD_ERRORS)
    return bool(
        has_one_peak and frequencies[-1] <= min(_THIN * frequencies.sum(), _THIN_BESIDE_PEAK * frequencies.max())
    )


def _count_trends(table: Table, inputs: list[int], rows: Integers, codes: Integers) -> tuple[int, int]:
    """How many numeric inputs have means that clearly move one way along the codes, and how many both ways."""
    steady = turning = 0
    for index in [index for index in inputs if table.kind(index) in "biuf"][:_MOST_INPUTS]:
        values = table.reading(index).values[rows]
        is_present = np.isfinite(values)
        distinct, places, repeats = np.unique(values[is_present], return_inverse=True, return_counts=True)
        sizes = np.bincount(codes[is_present])
        if len(distinct) < 2 or np.count_nonzero(sizes) < 2:
            continue
        ranks = (np.cumsum(repeats) - repeats / 2)[places]
        means = np.bincount(codes[is_present], ranks / ranks.std())[sizes > 0] / sizes[sizes > 0]
        steps = np.diff(means) / np.sqrt(1 / sizes[sizes > 0][1:] + 1 / sizes[sizes > 0][:-1])
        # Zeros in excess may have causes of their own.
        steps = steps[1:] if len(steps) > 4 else steps
        if steps.max() > _STANDARD_ERRORS and steps.min() < -_STANDARD_ERRORS:
            turning += 1
        else:
            correlation = np.corrcoef(ranks, codes[is_present])[0, 1]
            steady += abs(correlation) * np.sqrt(len(ranks)) > _STANDARD_ERRORS
    return int(steady), turning
