"""A text's terms, which are its words and its pairs of neighbours, counted in a sparse matrix of texts by terms."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from encogpy.support.arrays import Floats, Integers
from encogpy.tables.text.words import Words

# SciPy's csr_array. It is imported only for a table that has text.
Sparse: TypeAlias = Any

MAX_TERMS = 30_000
# A rarer term could tell of a person, and teaches nothing.
LEAST_ROWS, _LEAST_TEXTS = 5, 3


def _pairs_in(codes: Integers, owners: Integers, words: int) -> tuple[Integers, Integers]:
    """A number for each pair of neighbours that both have a code, and the pair's text."""
    is_pair = (owners[1:] == owners[:-1]) & (codes[1:] >= 0) & (codes[:-1] >= 0)
    return codes[:-1][is_pair].astype(np.int64) * words + codes[1:][is_pair], owners[1:][is_pair]


def _counted(owners: Integers, terms: Integers, shape: tuple[int, int]) -> Sparse:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(terms), np.float32), (owners.astype(np.int32), terms.astype(np.int32))), shape=shape)


def common_terms(found: Words, rows: Integers) -> tuple[list[str], Floats]:
    """The terms worth keeping, the commonest first, and their shares of the rows. Each text has so many `rows`."""

    def rows_with(owners: Integers, terms: Integers, width: int) -> Floats:
        has_term = _counted(owners, terms, (len(rows), width)).sign().T
        counts = has_term @ rows
        return np.where((counts >= LEAST_ROWS) & (has_term @ np.sign(rows) >= _LEAST_TEXTS), counts, 0)

    words, owners = found.words, found.owners
    of_words = rows_with(owners, found.codes, len(words))
    pairs, owners = _pairs_in(np.where(of_words[found.codes] > 0, found.codes, -1), owners, len(words))
    pairs, places = np.unique(pairs, return_inverse=True)
    counts = np.append(of_words, rows_with(owners, places, len(pairs)))
    # A pair is never commoner than its words, so they come before it.
    kept = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_TERMS)].tolist()
    parts = ((term,) if term < len(words) else divmod(int(pairs[term - len(words)]), len(words)) for term in kept)
    terms = [" ".join(words[word] for word in part) for part in parts]
    # The order of the rows must not show in that of the terms.
    order = np.lexsort([terms, -counts[kept]])
    return [terms[place] for place in order], counts[kept][order] / rows.sum()


class TermIndex:
    """Finds a vocabulary's terms in new texts."""

    def __init__(self, terms: Sequence[str]) -> None:
        self._count = len(terms)
        self._places: Mapping[str, int] = {term: place for place, term in enumerate(terms)}
        pairs = sorted(
            (self._places[first] * len(terms) + self._places[second], place)
            for place, (first, _, second) in enumerate(term.partition(" ") for term in terms)
            if first in self._places and second in self._places
        )
        # The last is beyond all pairs, so that every search ends on an entry.
        self._pairs, self._pair_places = np.array([*pairs, (len(terms) ** 2, 0)], np.int64).T

    def _codes_of(self, found: Words) -> Integers:
        return np.array([self._places.get(word, -1) for word in found.words], np.int32)[found.codes]

    def known_counts(self, found: Words) -> Integers:
        """How many of each text's words are terms."""
        return np.bincount(found.owners[self._codes_of(found) >= 0], minlength=len(found.lengths))

    def counts(self, found: Words) -> Sparse:
        """Texts by terms."""
        codes, owners = self._codes_of(found), found.owners
        pairs, pair_owners = _pairs_in(codes, owners, self._count)
        nearest = np.searchsorted(self._pairs, pairs)
        is_known = self._pairs[nearest] == pairs
        return _counted(
            np.append(owners[codes >= 0], pair_owners[is_known]),
            np.append(codes[codes >= 0], self._pair_places[nearest[is_known]]),
            (len(found.lengths), self._count),
        )


def weighted_by_rarity(counts: Sparse, shares: Floats) -> Sparse:
    """TF-IDF: 1 + log(count), times 1 - log(share of the rows), in rows of length 1."""
    matrix = counts.astype(np.float64)
    matrix.data = (1 + np.log(matrix.data)) * (1 - np.log(shares))[matrix.indices]
    matrix.data /= np.repeat(np.sqrt(matrix.power(2).sum(axis=1)), np.diff(matrix.indptr))
    return matrix
