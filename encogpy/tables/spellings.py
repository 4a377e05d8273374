"""Which labels are slips for another, and which differ on purpose, as mW and MW do."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from encogpy.support.arrays import Floats
from encogpy.tables import cells

# Words that would pass for symbols, by their length or their few different letters.
_SHORT_WORDS = frozenset({"y", "n", "no", "ok", "on", "off", "up"})
_ANSWERS = frozenset({"yes", "no", "true", "false"})
_NEGATIVES = frozenset({"0", "false", "f", "no", "n", "off"})
_UNIT = re.compile(r"[a-z][A-Z][A-Za-z]?")
# A spelling with this many rows, and this proportion of the usual one's, is no slip.
_COMMON_ROWS, _COMMON_PROPORTION = 5, 0.01


def _is_word(label: str) -> bool:
    """Whether it is written as words are. Genotypes, units and codes are not."""
    has_plain_case = label in (label.lower(), label.upper(), label.title(), label.capitalize())
    letters = {letter for letter in label.casefold() if letter.isalpha()}
    is_long = len(letters) >= 3 and not any(map(str.isdigit, label))
    return has_plain_case and (is_long or cells.key_of(label) in _SHORT_WORDS)


def are_different_symbols(label: str, other: str) -> bool:
    """Of two labels with one `key_of`: whether their case, or a leading zero, may be what tells them apart."""
    label, other = label.removesuffix("."), other.removesuffix(".")
    if label.isdigit() and other.isdigit():
        return len(label) != len(other)
    return label != other and label.casefold() == other.casefold() and not (_is_word(label) and _is_word(other))


def show_that_case_matters(labels: Sequence[str]) -> bool:
    """Whether some labels are units such as mW, or differ only as symbols do."""
    firsts: dict[str, str] = {}
    return any(
        _UNIT.fullmatch(label) or are_different_symbols(label, firsts.setdefault(cells.key_of(label), label))
        for label in labels
    )


def is_negative(label: str) -> bool:
    """Whether a label says that a box is not ticked."""
    return cells.key_of(label) in _NEGATIVES or cells.is_missing_among_numbers(label)


def group_spellings(texts: list[str], counts: Floats, *, are_classes: bool) -> list[list[int]]:
    """Gather each label with the slips of its spelling.

    Parameters
    ----------
    texts, counts
        A column's distinct texts, and how many rows have each. Those with none are left out.
    are_classes
        Whether the column is a target, whose spellings are merged more warily.

    Returns
    -------
    list of list of int
        For each label the index of its usual spelling, and then those of its slips.
    """
    alike: dict[str, list[int]] = defaultdict(list)
    for code in sorted(np.flatnonzero(counts).tolist(), key=lambda code: (-counts[code], texts[code].swapcase())):
        alike[cells.key_of(texts[code])].append(code)
    groups = []
    tenth_of_rows = max(2, counts.sum() / 10)
    for key, (usual, *others) in alike.items():
        symbols = [code for code in others if are_different_symbols(texts[code], texts[usual])]
        # One cell is a slip, unless it is a class and others have shown that the spellings differ on purpose.
        lone_is_slip = counts[usual] > 1 and not (are_classes and any(counts[code] > 1 for code in symbols))
        common = min(max(_COMMON_ROWS, counts[usual] * _COMMON_PROPORTION), tenth_of_rows)
        slips = []
        for code in others:
            is_rare = key in _ANSWERS or counts[code] < common
            if (lone_is_slip and counts[code] == 1) if code in symbols else is_rare:
                slips.append(code)
        groups += [[usual, *slips], *([code] for code in others if code not in slips)]
    return groups
