"""Columns of free text."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import OptionError
from encogpy.support.arrays import Floats, Integers
from encogpy.support.faults import Unwritable
from encogpy.support.spelling import option
from encogpy.tables.columns.category import MAX_CATEGORIES
from encogpy.tables.columns.column import TEXT, Column, Decision, missing_note_start, require_sound
from encogpy.tables.columns.forms import Exported, Stored
from encogpy.tables.columns.ignored import left_out
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.table import Table, rows_text, shown
from encogpy.tables.text.ridge import best_penalty, ridge
from encogpy.tables.text.terms import LEAST_ROWS, Sparse, TermIndex, common_terms, weighted_by_rarity
from encogpy.tables.text.words import UNSPACED, words_of

# What a reader would count as a word.
_PIECE = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+")
_READABLE = re.compile(r"[^\W\d]{3}|[^\x00-\u024f]")
_LEAST_PIECES = 2.5
# Texts that come back more often than this are labels, however long.
_MOST_REPEATS = 10
# The commonest terms are inputs of their own, so that the networks can combine them with other columns.
_MOST_DIRECT, _ROWS_FOR_A_DIRECT, _DIRECT_SCALE = 128, 15, 3.0
_MEASURES = 2
_HEADER = 3 + 2 * _MEASURES
# A text is strange if it has under half of the known words that its length suggests, and at least so many fewer.
_LEAST_SHORTFALL = 4


@dataclass(frozen=True)
class TextColumn(Column):
    """A text's terms, weighted by their rarity, go through a learned linear embedding.

    Its inputs are a ridge regression's guesses of the targets, its `Words.measures`, and its commonest terms.

    Attributes
    ----------
    terms, shares
        The words and pairs of words, the commonest first, and the share of the training rows that has each.
    direct_count
        How many of them are inputs.
    known_share
        The share of the training rows' words that are terms.
    scaling
        The measures' centres, and then their scales.
    embedding
        Terms by guesses, and a last row of intercepts.
    penalty
        That of the ridge regression. Only fitting needs it.
    """

    terms: tuple[str, ...] = field(default=(), repr=False)
    shares: tuple[float, ...] = field(default=(), repr=False)
    direct_count: int = 0
    known_share: float = 0.0
    scaling: tuple[float, ...] = ()
    embedding: tuple[tuple[float, ...], ...] = field(default=(), repr=False)
    penalty: float = field(default=1.0, compare=False)

    kind = TEXT
    purpose = "its words"
    file_feature = "text"
    learns_from_targets = True
    most_targets = 40
    tells_rows_apart = True

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Phrases of several words, which are too many to be labels."""
        if raw.table.kind(raw.index) != "O" or raw.is_named_as_identifier or raw.holds_numbers:
            return False
        texts = [text for text in raw.sample.texts if text]
        if not texts or np.mean([len(_PIECE.findall(text[:200])) for text in texts]) < _LEAST_PIECES:
            return False
        return raw.has_mostly_distinct_texts or raw.distinct_count > max(MAX_CATEGORIES, len(raw.table) / _MOST_REPEATS)

    @classmethod
    def fit(cls, raw: RawColumn) -> Decision:
        """Find the terms, whose embedding comes with `fit_to_targets`."""
        codes, texts = raw.table.labels(raw.index)
        found, rows = words_of(raw.table, raw.index), np.bincount(codes[raw.training], minlength=len(texts))
        terms, shares = common_terms(found, rows)
        if not terms:
            return left_out(raw.name, f"text with no word that {LEAST_ROWS} rows share")
        measures = found.measures[codes[raw.training]]
        scaling = np.append(measures.mean(axis=0), np.maximum(measures.std(axis=0), 0.1))
        direct_count = min(len(terms), _MOST_DIRECT, len(measures) // _ROWS_FOR_A_DIRECT)
        known_share = float(TermIndex(terms).known_counts(found) @ rows / (found.lengths @ rows))
        column = cls(raw.name, tuple(terms), tuple(shares.tolist()), direct_count, known_share, tuple(scaling.tolist()))
        pairs = sum(" " in term for term in terms)
        return Decision(column, f"{len(terms) - pairs:,} words and {pairs:,} pairs of words")

    @classmethod
    def why_left_out(cls, raw: RawColumn) -> str:
        """What it was taken for."""
        return "free text"

    def fit_to_targets(self, values: NDArray[Any], targets: Floats, weights: Floats) -> Column:
        """Learn the embedding."""
        matrix, guessed = self._matrix_of(values), _what_to_guess(targets, weights)
        penalty = best_penalty(matrix, guessed, weights)
        return replace(self, embedding=_as_tuples(ridge(matrix, guessed, weights, penalty)), penalty=penalty)

    def cross_fit(self, values: NDArray[Any], targets: Floats, weights: Floats, folds: Integers, out: Floats) -> None:
        """Give each fold's rows the guesses that the other folds make."""
        matrix, guessed = self._matrix_of(values), _what_to_guess(targets, weights)
        for fold in np.unique(folds[weights > 0]):
            rows = np.flatnonzero((folds == fold) & (weights > 0))
            embedding = ridge(matrix, guessed, weights * (folds != fold), self.penalty)
            out[rows, : embedding.shape[1]] = matrix[rows] @ embedding[:-1] + embedding[-1]

    @property
    def width(self) -> int:
        """Its guesses, its measures and its commonest terms."""
        return len(self.embedding[0]) + _MEASURES + self.direct_count

    @property
    def indicators(self) -> list[bool]:
        """A term is mostly absent, as a label is."""
        return [False] * (self.width - self.direct_count) + [True] * self.direct_count

    def read(self, table: Table, index: int, notes: list[str]) -> NDArray[Any]:
        """For each row, its measures, the places of its terms and their weights. A missing text has no words."""
        found = words_of(table, index)
        self._note_unreadable(table, index, notes)
        matrix = weighted_by_rarity(self._index.counts(found), self._shares)
        spans = (slice(*ends) for ends in pairwise(matrix.indptr.tolist()))
        pairs = zip(found.measures, spans, strict=True)
        texts = np.fromiter(((measures, matrix.indices[span], matrix.data[span]) for measures, span in pairs), object)
        return texts[table.labels(index).codes]

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """Multiply the rows' terms with the embedding."""
        matrix, (center, scale) = self._matrix_of(values), np.reshape(self.scaling, (2, _MEASURES))
        guesses = matrix @ self._embedding[:-1] + self._embedding[-1]
        measures = (np.reshape([measures for measures, _, _ in values], (-1, _MEASURES)) - center) / scale
        direct = _DIRECT_SCALE * matrix[:, : self.direct_count].toarray()
        out[:] = np.hstack([guesses, measures.clip(-5, 5), direct]).T

    def grid(self, inputs: Floats, values: NDArray[Any] | None) -> NDArray[Any]:
        """Free text has no steps."""
        raise OptionError(f"{shown(self.name)} is free text, which has no values to step through. Give some texts.")

    def telling_terms(self, count: int) -> tuple[list[str], list[str]]:
        """Those that most raise the guess of the first target, and those that most lower it."""
        # Very common words have large effects in sum, and tell a reader nothing.
        is_telling = [_READABLE.search(term) is not None for term in self.terms] & (self._shares < 0.25)
        sizes = self._embedding[:-1, 0] * is_telling
        order = np.argsort(-sizes, kind="stable")
        raising, lowering = order[sizes[order] > 0][:count], order[sizes[order] < 0][::-1][:count]
        return [self.terms[place] for place in raising], [self.terms[place] for place in lowering]

    def stored(self) -> Stored:
        """Its terms, and as numbers its counts of guesses and direct terms, and then its other attributes in order."""
        header = len(self.embedding[0]), self.direct_count, self.known_share, *self.scaling
        numbers = (*header, *self._embedding.ravel().tolist())
        return Stored(self.name, self.kind, categories=self.terms, shares=self.shares, numbers=numbers)

    @classmethod
    def from_stored(cls, stored: Stored) -> Column:
        """Read back the terms and their embedding."""
        terms, header, numbers = stored.categories, stored.numbers[:_HEADER], stored.numbers[_HEADER:]
        require_sound(stored, bool(terms and numbers) and all(0 < share <= 1 for share in stored.shares))
        has_shapes = len(numbers) == (len(terms) + 1) * int(header[0]) and 0 <= header[1] <= len(terms)
        require_sound(stored, has_shapes and 0 < header[2] <= 1 and min(header[-_MEASURES:]) > 0)
        embedding = _as_tuples(np.reshape(numbers, (len(terms) + 1, -1)))
        return cls(stored.name, terms, stored.shares, int(header[1]), header[2], header[3:], embedding)

    def exported(self) -> Exported:
        """An export takes one number for each column, and a text is none."""
        raise Unwritable(f"the exports take no free text, and {shown(self.name)} is some. Fit with {option('ignore')}")

    @cached_property
    def _index(self) -> TermIndex:
        return TermIndex(self.terms)

    @cached_property
    def _shares(self) -> Floats:
        return np.array(self.shares)

    @cached_property
    def _embedding(self) -> Floats:
        return np.array(self.embedding)

    def _note_unreadable(self, table: Table, index: int, notes: list[str]) -> None:
        """Of texts that are missing, or that seem to be of another language or subject."""
        labels, found = table.labels(index), words_of(table, index)
        if count := int(np.count_nonzero(labels.is_missing())):
            notes.append(f"{missing_note_start(self.name)} {rows_text(count)}, taken as a text with no words.")
        known, expected = self._index.known_counts(found), self.known_share * found.lengths
        is_strange = (known < expected / 2) & (known <= expected - _LEAST_SHORTFALL)
        if len(strange := labels.codes[is_strange[labels.codes]]):
            notes.append(
                f"{shown(self.name)} has mostly unseen words in {rows_text(len(strange))} "
                f"(such as {shown(labels.texts[strange[0]])}), which tell the model nothing."
            )

    def _matrix_of(self, values: NDArray[Any]) -> Sparse:
        """Rows by terms, from what `read` gave."""
        from scipy.sparse import csr_array

        _, places, weights = zip((0, np.empty(0, np.int32), np.empty(0)), *values, strict=True)
        arrays = np.concatenate(weights), np.concatenate(places), np.cumsum([*map(len, places)])
        return csr_array(arrays, shape=(len(values), len(self.terms)))


def _what_to_guess(targets: Floats, weights: Floats) -> Floats:
    """The standardised targets. A lone number comes with its rank too, which a long tail does not dominate."""
    seen = np.sort(targets[weights > 0, 0])
    if targets.shape[1] == 1 and np.count_nonzero(np.diff(seen)) > 1:
        targets = np.hstack([targets, np.searchsorted(seen, targets) + np.searchsorted(seen, targets, "right")])
    centred = targets - np.average(targets, axis=0, weights=weights)
    return np.asarray(centred / np.maximum(np.sqrt(np.average(centred**2, axis=0, weights=weights)), 1e-12))


def _as_tuples(matrix: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, matrix.tolist()))
