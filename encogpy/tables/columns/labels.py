"""What all columns of labels share: finding the labels of the training rows, and matching new cells to them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables import cells, spellings
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.forms import Stored
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.table import Table, listed, rows_text, shown

# With this many missing values, being absent is a category of its own.
_MISSING_FOR_A_CATEGORY = 5
_MOST_IN_A_GRID = 200


class Vocabulary(NamedTuple):
    """The labels of a column's training rows, in order, with their proportions and the report's remarks on them."""

    categories: tuple[str, ...]
    proportions: tuple[float, ...]
    case_matters: bool
    remarks: list[str]


def find_vocabulary(raw: RawColumn, *, most: int | None = None, are_classes: bool = False) -> Vocabulary:
    """Gather a column's labels, each with the slips of its spelling.

    Parameters
    ----------
    raw
        The column.
    most
        How many of the commonest labels to keep, or None for all.
    are_classes
        Whether the column is a target. A class counts even if only held-out rows have it.
    """
    codes, texts = labels = raw.table.labels(raw.index)
    masses = np.bincount(codes[raw.training], raw.weights, len(texts)).astype(np.float64)
    counts = labels.counts() if are_classes else np.bincount(codes[raw.training], minlength=len(texts))
    missing, remarks = texts.index(""), []
    if 0 < counts[missing] < _MISSING_FOR_A_CATEGORY:
        remarks.append(f"a missing value in {rows_text(int(counts[missing]))}, imputed with the mean")
        counts[missing] = 0

    # Each group has the code of a label's usual spelling, and then those of its slips.
    if raw.table.is_literal:
        groups = [[code] for code in np.flatnonzero(counts).tolist()]
    else:
        groups = spellings.group_spellings(texts, counts.astype(np.float64), are_classes=are_classes)
    if most is not None and len(groups) > most:
        remarks.append(f"{len(groups) - most:,} rarer ones count as unseen")
        groups = sorted(groups, key=lambda group: -counts[group].sum())[:most]
    sort_key = float if all(cells.is_plain_number(texts[group[0]]) for group in groups) else str.casefold
    declared = raw.table.declared_order(raw.index)
    groups.sort(key=lambda group: (declared.get(texts[group[0]], -1), sort_key(texts[group[0]]), texts[group[0]]))

    categories = tuple(texts[group[0]] for group in groups)
    slips = [(texts[code], texts[usual]) for usual, *others in groups for code in others]
    if slips:
        examples = ", ".join(f"{shown(slip)} as {shown(usual)}" for slip, usual in slips[:3])
        more = " and so on" if len(slips) > 3 else ""
        remarks.append(f"read {examples}{more}, which {option('as_written', True)} prevents")
    has_merged_symbols = any(spellings.are_different_symbols(slip, usual) for slip, usual in slips)
    case_matters = spellings.show_that_case_matters(categories) and not has_merged_symbols
    totals = np.array([masses[group].sum() for group in groups])
    proportions = totals / totals.sum() if totals.any() else totals
    return Vocabulary(categories, tuple(proportions.tolist()), case_matters, remarks)


@dataclass(frozen=True)
class LabelColumn(Column):
    """A column that reads each cell as the code of one of its `categories`, or as -1.

    Attributes
    ----------
    categories
        The labels. The empty one stands for a missing value, where those were common.
    proportions
        Each one's proportion of the training rows.
    case_matters
        Whether case tells its symbols apart, as it does mW from MW.
    """

    categories: tuple[str, ...] = ()
    proportions: tuple[float, ...] = ()
    case_matters: bool = False

    # Completes the sentence "An unseen label is taken as ...".
    unseen_as: ClassVar[str]

    def read(self, table: Table, index: int, notes: list[str]) -> NDArray[Any]:
        """The codes, with -1 for a label that is missing or unseen."""
        codes = self.codes(table, index, notes)
        missing = (codes < 0) & table.labels(index).is_missing()
        if (unseen := (codes < 0) & ~missing).any():
            notes.append(self._describe_unseen(table, index, unseen))
        self.note_missing(missing, "mean", notes)
        return codes

    def codes(self, table: Table, index: int, notes: list[str] | None = None) -> Integers:
        """Each row's index among the categories, or -1. Guesses are added to `notes`.

        Raises
        ------
        DataError
            If a number fits several labels, as 7 does "07" and "7".
        """
        notes = [] if notes is None else notes
        text_codes, texts = table.labels(index)
        # A number has lost its spelling. Text has not, and goes by its value only where all the labels are numbers.
        has_numbers = bool(self._by_value) and table.has_numbers(index)
        goes_by_value = has_numbers or sum(map(len, self._by_value.values())) == len(self._by_text.keys() - {""})
        codes, respelt = [], []
        for place, text in enumerate(texts):
            value = value_of(text) if goes_by_value else None
            fitting = [] if value is None else self._by_value.get(value, [])
            if len(fitting) > 1 and (has_numbers or text not in self._by_text):
                labels = listed([self.categories[code] for code in fitting])
                problem = f"fits the labels {labels}. Give the column as text, as read_table(path, model=model) does."
                raise table.fault(index, int(np.argmax(text_codes == place)), problem)
            code = self._by_text.get(text, fitting[0] if fitting else -1)
            if code < 0 and not table.is_literal and (code := self._code_by_spelling(text)) >= 0:
                respelt.append(f"{shown(text)} as {shown(self.categories[code])}")
            codes.append(code if code >= 0 else self._code_of_unknown(text, notes))
        # A program is warned only where the model tells spellings apart, so that the choice is a guess.
        if respelt and (table.is_from_text or len(self._by_spelling) < len(self._by_text)):
            remedy = f"{option('as_written', True)} would keep them apart."
            notes.append(f"In {shown(self.name)}, read {', '.join(respelt[:3])}. {remedy}")
        return np.array(codes).take(text_codes)

    def missing_rows(self, table: Table, index: int) -> Flags:
        """The rows that have no label, unless that is a category."""
        return table.labels(index).is_missing() & ("" not in self.categories)

    def grid(self, inputs: Floats, values: NDArray[Any] | None) -> NDArray[Any]:
        """The commonest labels of the training rows, in their order."""
        commonest = np.argsort(np.negative(self.proportions), kind="stable")[:_MOST_IN_A_GRID]
        return np.array(self.categories, dtype=object)[np.sort(commonest)]

    def stored(self) -> Stored:
        """Its labels and their proportions."""
        return Stored(
            self.name, self.kind, categories=self.categories, shares=self.proportions, case_matters=self.case_matters
        )

    @cached_property
    def _by_text(self) -> dict[str, int]:
        """The code of each label."""
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        """For what a label's spellings share, the code of the commonest label that has it."""
        rarest_first = sorted(zip(self.proportions, self._by_text.items(), strict=True))
        return {cells.key_of(category): code for _, (category, code) in rarest_first}

    @cached_property
    def _by_value(self) -> dict[float, list[int]]:
        """The codes of the labels that a number may stand for."""
        found = defaultdict(list)
        for code, category in enumerate(self.categories):
            if (value := value_of(category)) is not None:
                found[value].append(code)
        return dict(found)

    def _code_by_spelling(self, text: str) -> int:
        """The code of the label that a text is another spelling of, or -1."""
        code = self._by_spelling.get(cells.key_of(text), -1)
        if code >= 0 and self.case_matters and spellings.are_different_symbols(text, self.categories[code]):
            return -1
        return code

    def _code_of_unknown(self, text: str, notes: list[str]) -> int:
        """The code of a text that matches no label."""
        return -1

    def _describe_unseen(self, table: Table, index: int, unseen: Flags) -> str:
        """The note on the rows with unseen labels. Numbers in the place of words are an error."""
        if table.kind(index) in "iuf" and not any(map(cells.is_number, self.categories)):
            known = listed(self.categories, 5)
            problem = f"is a number, but the column holds the labels {known}. Pass a DataFrame of them."
            raise table.fault(index, int(np.argmax(unseen)), problem)
        labels = table.labels(index)
        new = [labels.texts[code] for code in np.unique(labels.codes[unseen])]
        return (
            f"{shown(self.name)} has an unseen category in {rows_text(int(unseen.sum()))} ({listed(new, 3)}), "
            f"taken as {self.unseen_as}."
        )


def value_of(label: str) -> float | None:
    """The number that a label stands for, if any. True and False are 1 and 0."""
    if label.casefold() in ("false", "true"):
        return float(label.casefold() == "true")
    has_decimal_comma = label.count(",") == 1 and "." not in label
    number = cells.number_in(label, "," if has_decimal_comma else ".")
    # Long codes differ in digits that a float does not hold.
    return number.value if number and not number.symbol and abs(number.value) < 2**53 else None
