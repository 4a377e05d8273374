"""One column of a table: how it is read, and how it becomes inputs of a network."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables import cells, spellings
from encogpy.tables.table import Table, listed, shown

NUMBER, CATEGORY, IGNORED = KINDS = ("number", "category", "ignored")
# The source of a table whose columns came by their order.
ARRAY = "x"
# Labels have no center. In its place, this says that case tells their symbols apart, as it does mW from MW.
CASE_MATTERS = 1.0
# A tick box has the blank and one other label. Whatever is missing is the blank, in the exports too.
TICK_BOX_SHARES = (1.0, 0.0)


@dataclass(frozen=True)
class Column:
    """A number is stored as (value - center) / scale, and a category as one 1 among 0s.

    A gap becomes the mean of the training rows: the center, or each category's share.
    """

    name: str
    kind: str
    center: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    keeps_gaps: ClassVar[bool] = False
    is_logarithmic: ClassVar[bool] = False
    _unseen_as: ClassVar[str] = "the mean of the known ones"

    @property
    def width(self) -> int:
        return 1 if self.kind == NUMBER else len(self.categories)

    @property
    def usual(self) -> float:
        """What a model that knew nothing of a row would predict for this number."""
        return self.center

    @property
    def is_tick_box(self) -> bool:
        return self.shares == TICK_BOX_SHARES and not self.categories[0]

    @cached_property
    def _codes(self) -> tuple[dict[str, int], dict[str, int]]:
        """By the exact text, and by what its spellings share."""
        exact = {category: code for code, category in enumerate(self.categories)}
        by_share = sorted(zip(self.shares, exact.items(), strict=True))
        return exact, {cells.key_of(category): code for _, (category, code) in by_share}

    @cached_property
    def _by_value(self) -> dict[float, list[int]]:
        """The categories that a number may stand for."""
        found = defaultdict(list)
        for code, category in enumerate(self.categories):
            if (value := value_of(category)) is not None:
                found[value].append(code)
        return dict(found)

    def _code_by_spelling(self, text: str) -> int:
        code = self._codes[1].get(cells.key_of(text), -1)
        if code >= 0 and self.center == CASE_MATTERS and spellings.are_different_symbols(text, self.categories[code]):
            return -1
        return code

    def _code_of_tick(self, text: str, notes: list[str] | None) -> int:
        """Training saw one way to tick the box and one to leave it, and new rows may have others."""
        if spellings.is_negative(text):
            return 0
        # In a column of "no" or blank, a new "yes" is certainly not the "no".
        code = int(not spellings.is_negative(self.categories[1]))
        if notes is not None and not (code and value_of(text) == 1):
            taken_as = shown(self.categories[1]) if code else "a blank"
            notes.append(f"{shown(self.name)} has the unseen value {shown(text)}, taken as {taken_as}.")
        return code

    def codes(self, table: Table, index: int, notes: list[str] | None = None) -> Integers:
        """Each row's index among the categories, or -1."""
        (exact, similar), (codes, texts) = self._codes, table.labels(index)
        # A number has lost its spelling. Text has not, and goes by its value only where all the labels are numbers.
        has_numbers = bool(self._by_value) and table.has_numbers(index)
        by_value = has_numbers or sum(map(len, self._by_value.values())) == len(exact.keys() - {""})
        known, respelt = [], []
        for place, text in enumerate(texts):
            fitting = self._by_value.get(value, []) if by_value and (value := value_of(text)) is not None else []
            if len(fitting) > 1 and (has_numbers or text not in exact):
                labels = listed([self.categories[code] for code in fitting])
                problem = f"fits the labels {labels}. Give the column as text, as read_table(path, model=model) does."
                raise table.fault(index, int(np.argmax(codes == place)), problem)
            code = exact.get(text, fitting[0] if fitting else -1)
            if code < 0 and not table.is_literal and (code := self._code_by_spelling(text)) >= 0:
                respelt.append(f"{shown(text)} as {shown(self.categories[code])}")
            if code < 0 and self.is_tick_box:
                code = self._code_of_tick(text, notes)
            known.append(code)
        # A program is warned only where the model tells spellings apart, so that the choice is a guess.
        if respelt and notes is not None and (table.is_from_text or len(similar) < len(exact)):
            notes.append(f"In {shown(self.name)}, read {', '.join(respelt[:3])}. --as-written would keep them apart.")
        return np.array(known).take(codes)

    def read(self, table: Table, index: int, notes: list[str]) -> NDArray[Any]:
        """Return the values or the codes, and add notes of what will be imputed."""
        values: NDArray[Any]
        if self.kind == NUMBER:
            values = table.numbers(index)
            gaps = np.isnan(values)
        else:
            values = self.codes(table, index, notes)
            gaps = (values < 0) & table.labels(index).gaps()
            if (unseen := (values < 0) & ~gaps).any():
                notes.append(_unseen_note(table, index, self, unseen))
        self._note_gaps(gaps, "median" if self.keeps_gaps else "mean", notes)
        return values

    def _note_gaps(self, gaps: Flags, filling: str, notes: list[str]) -> None:
        if count := int(np.count_nonzero(gaps)):
            notes.append(f"{shown(self.name)} has a gap in {rows_text(count)}, imputed with its {filling}.")

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """Write what `read` gave as inputs by rows."""
        if self.kind == NUMBER:
            np.divide(values - self.center, self.scale, out=out[0])
            out[0, np.isnan(out[0])] = np.nan if self.keeps_gaps else 0
        else:
            np.equal(np.arange(self.width)[:, None], values, out=out, casting="unsafe")
            out[:, values < 0] = np.array(self.shares)[:, None]

    def decoded(self, encoded: Floats) -> Floats:
        """The numbers whose first input has these values."""
        return encoded * self.scale + self.center

    def slopes(self, encoded: Floats) -> Floats:
        """The derivative of a number's encoding, where it has these values."""
        return np.full(len(encoded), 1 / self.scale)


@dataclass(frozen=True)
class RobustColumn(Column):
    """A number by its median and interquartile range. A gap stays NaN, for the network's embedding to fill and flag."""

    keeps_gaps = True


def value_of(label: str) -> float | None:
    if label.casefold() in ("false", "true"):
        return float(label.casefold() == "true")
    number = cells.number_in(label, ",") if label.count(",") == 1 and "." not in label else cells.number_in(label, ".")
    # Long codes differ in digits that a float does not hold.
    return number.value if number and not number.symbol and abs(number.value) < 2**53 else None


def rows_text(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _unseen_note(table: Table, index: int, column: Column, unseen: NDArray[np.bool_]) -> str:
    labels = table.labels(index)
    if table.kind(index) in "iuf" and not any(map(cells.is_number, column.categories)):
        problem = (
            f"is a number, but the column holds the labels {listed(column.categories, 5)}. Pass a DataFrame of them."
        )
        raise table.fault(index, int(np.argmax(unseen)), problem)
    new = [labels.texts[code] for code in np.unique(labels.codes[unseen])]
    return (
        f"{shown(column.name)} has an unseen category in {rows_text(unseen.sum())} ({listed(new, 3)}), "
        f"taken as {column._unseen_as}."
    )
