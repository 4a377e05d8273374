"""The words of texts in any script. Stored models depend on these rules, so they must not change."""

import re
import unicodedata
from collections import defaultdict
from functools import cache
from itertools import count
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from encogpy.support.arrays import Floats, Integers
from encogpy.tables.table import Table

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han have no spaces. Each character is a word, and pairs do the rest.
UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_SIGNS = "!?%$£€¥\u2600-\u27bf\U0001f300-\U0001faff"
# A longer run of letters or digits is a code or a link, and counts by its start.
_LONGEST_WORD = 30


class Words(NamedTuple):
    """Texts end to end. `codes` index the distinct `words`, and text i has those from `starts[i]` to the next start."""

    words: list[str]
    codes: Integers
    starts: Integers

    @property
    def lengths(self) -> Integers:
        """How many words each text has."""
        return np.diff(self.starts)

    @property
    def owners(self) -> Integers:
        """The text of each code."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def measures(self) -> Floats:
        """Texts by two logarithms: of how many words they have, and about that of the product of their numbers."""
        sizes = np.log1p([float(word) if word.isdecimal() else 0.0 for word in self.words])
        products = np.bincount(self.owners, sizes[self.codes], len(self.lengths))
        return np.column_stack([np.log1p(self.lengths), products])


_read: WeakKeyDictionary[Table, dict[int, Words]] = WeakKeyDictionary()


@cache
def _word_pattern() -> re.Pattern[str]:
    """Python's letters lack the vowel signs of Indian scripts, and all other marks."""
    marks = "".join(mark for mark in map(chr, range(0x300, 0x2000)) if unicodedata.category(mark)[0] == "M")
    letter = rf"[^\W\d_{UNSPACED}]"
    return re.compile(rf"{letter}+(?:[{marks}]+{letter}*)*|\d+|[{UNSPACED}{_SIGNS}]")


def words_of(table: Table, index: int) -> Words:
    """Those of a column's distinct texts, in the order of `table.labels`. They are found once."""
    known = _read.setdefault(table, {})
    if index not in known:
        find, numbering = _word_pattern().findall, defaultdict[str, int](count().__next__)
        codes, starts = list[int](), [0]
        for text in table.labels(index).texts:
            codes += map(numbering.__getitem__, find(unicodedata.normalize("NFKC", text).casefold()))
            starts.append(len(codes))
        shortened = defaultdict[str, int](count().__next__)
        merged = np.array([shortened[word[:_LONGEST_WORD]] for word in numbering], np.int32)
        known[index] = Words(list(shortened), merged[np.array(codes, np.int32)], np.array(starts))
    return known[index]
