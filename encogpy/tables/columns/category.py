"""Columns of a few labels, each of which is an input of 0 or 1."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Floats
from encogpy.tables import cells, contents, spellings
from encogpy.tables.columns.column import CATEGORY, Column, Decision, require_sound
from encogpy.tables.columns.forms import OneHot, Stored
from encogpy.tables.columns.ignored import CONSTANT, EMPTY, left_out
from encogpy.tables.columns.labels import LabelColumn, find_vocabulary, value_of
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.table import listed, shown

# Each category is an input. Rarer ones than this many count as unseen.
MAX_CATEGORIES = 200


@dataclass(frozen=True)
class CategoryColumn(LabelColumn):
    """A label becomes one 1 among 0s. One that is missing or unseen becomes the mean of the training rows."""

    kind = CATEGORY
    is_one_hot = True
    unseen_as = "the mean of the known ones"

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Texts that repeat, and whole numbers that name a few things."""
        if raw.holds_numbers:
            return raw.distinct_count <= min(len(raw.table) / 2, MAX_CATEGORIES)
        return not raw.has_mostly_distinct_texts

    @classmethod
    def fit(cls, raw: RawColumn, *, is_target: bool = False) -> Decision:
        """Keep the commonest labels, or all of a target's. A column with fewer than two is left out."""
        found = find_vocabulary(raw, most=None if is_target else MAX_CATEGORIES, are_classes=is_target)
        if (count := len(set(found.categories) - {""})) < 2:
            return left_out(raw.name, CONSTANT if count else EMPTY)
        column = cls(raw.name, found.categories, found.proportions, found.case_matters)
        return Decision(column, "; ".join([listed(found.categories, 6), *found.remarks]))

    @property
    def width(self) -> int:
        """It makes an input for each label."""
        return len(self.categories)

    @property
    def usual_inputs(self) -> Floats:
        """The labels' proportions."""
        return np.array(self.proportions)

    @property
    def label_type(self) -> str:
        """What its labels are returned as when they are classes: "boolean", "number" or "text"."""
        labels = self.categories
        if set(labels) == {"False", "True"}:
            return "boolean"
        are_numbers = all(cells.is_plain_number(label) and not re.match(r"0\d", label) for label in labels)
        return "number" if are_numbers and len(set(map(Decimal, labels))) == len(labels) else "text"

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """Write a 1 at each row's code."""
        np.equal(np.arange(self.width)[:, None], values, out=out, casting="unsafe")
        out[:, values < 0] = self.usual_inputs[:, None]

    def decode(self, inputs: Floats) -> NDArray[Any]:
        """The label with the greatest input."""
        return np.asarray(np.array(self.categories, dtype=object)[inputs.argmax(axis=1)])

    @classmethod
    def from_stored(cls, stored: Stored) -> Column:
        """Read back a category or a tick box, which files know by one name."""
        if stored.is_tick_box:
            require_sound(stored, len(stored.categories) == 2 and not stored.categories[0])
            return TickBoxColumn(stored.name, stored.categories, stored.shares)
        require_sound(stored, bool(stored.categories))
        return cls(stored.name, stored.categories, stored.shares, stored.case_matters)

    def exported(self) -> OneHot:
        """An indicator for each code."""
        return OneHot(self.proportions)


@dataclass(frozen=True)
class TickBoxColumn(CategoryColumn):
    """A column with one value and blanks, where being filled in is what it says. Its labels are "" and that value."""

    @classmethod
    def fit(cls, raw: RawColumn, *, is_target: bool = False) -> Decision:
        """Take a column that has one value. With no blank in its training rows it is a constant, and left out."""
        codes, texts = labels = raw.table.labels(raw.index)
        counts = np.bincount(codes[raw.training], minlength=len(texts))
        is_present = contents.are_present(labels)
        # Among numbers and dates a dash is a blank too, but a dash may also be the one label.
        is_blank = ~is_present if counts[is_present].any() else np.array([not text for text in texts])
        if not counts[is_blank].any():
            return left_out(raw.name, CONSTANT)
        tick = texts[int(np.argmax(counts * ~is_blank))]
        # Whatever is missing is the blank, in the exports too.
        return Decision(cls(raw.name, ("", tick), proportions=(1.0, 0.0)), f"{shown(tick)} or blank")

    def stored(self) -> Stored:
        """As a category, with a flag."""
        return super().stored()._replace(is_tick_box=True)

    def _code_of_unknown(self, text: str, notes: list[str]) -> int:
        """Training saw one way to tick the box and one to leave it, and new rows may have others."""
        if spellings.is_negative(text):
            return 0
        # In a column of "no" or blank, a new "yes" is certainly not the "no".
        code = int(not spellings.is_negative(self.categories[1]))
        if not (code and value_of(text) == 1):
            taken_as = shown(self.categories[1]) if code else "a blank"
            notes.append(f"{shown(self.name)} has the unseen value {shown(text)}, taken as {taken_as}.")
        return code
