"""A table's column before it is fitted, and the evidence that the kinds of column recognise it by."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from encogpy.support.arrays import Flags, Floats
from encogpy.tables import contents
from encogpy.tables.table import Labels, Table

_IDENTIFIER_NAME = re.compile(r"(.*[\W_])?(?i:id|uuid|guid)|.*[a-z](Id|ID)|(?i:id)[\W_].*")
_ROW_NAME = re.compile(r"(.*[\W_])?(no|nr|number|key)\.?|index|idx|row|#|unnamed: \d+", re.IGNORECASE)
_AXIS_NAME = re.compile(r"[txyzn]|.*(time|step|second|minute|hour|day|week|month|year|age|cycle).*", re.IGNORECASE)


@dataclass(eq=False)
class RawColumn:
    """One column of a table, with the rows that may be learned from. What is asked of it is worked out once.

    Parameters
    ----------
    table, index
        The table, and the column's place in it.
    training
        The rows that statistics may be taken of.
    weights
        The weights of those rows, at most 1.
    is_only_input
        Whether the table has no other input, so that this one is no identifier.
    """

    table: Table
    index: int
    training: Flags | slice = field(default_factory=lambda: slice(None))
    weights: Floats | None = None
    is_only_input: bool = False

    @property
    def name(self) -> str:
        """The column's name in the table."""
        return self.table.names[self.index]

    @property
    def training_numbers(self) -> Floats:
        """The numbers of the training rows, with NaN where one is missing."""
        return self.table.numbers(self.index)[self.training]

    @cached_property
    def sample(self) -> Labels:
        """The texts of rows from all over the table, which are few enough to be looked at one by one."""
        return contents.sample_of(self.table, self.index).labels(0)

    @property
    def holds_dates(self) -> bool:
        """Whether it is meant to hold dates."""
        return contents.holds_dates(self.table, self.index)

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether it is meant to hold numbers. Texts that are named as identifiers are not, whatever they look like."""
        if self.is_named_as_identifier and self.has_mostly_distinct_texts:
            return False
        return contents.holds_numbers(self.table, self.index)

    @property
    def is_named_as_identifier(self) -> bool:
        """Whether its name is such as `id` or `customerId`."""
        return _IDENTIFIER_NAME.fullmatch(self.name) is not None

    @cached_property
    def has_mostly_distinct_texts(self) -> bool:
        """Whether most of its texts occur once in the sample, as identifiers and free text do."""
        if self.table.kind(self.index) in "biufmMc":
            return False
        filled = int(np.count_nonzero(~self.sample.is_missing()))
        return 2 * (len(self.sample.texts) - 1) > max(filled, 20)

    @cached_property
    def holds_identifying_numbers(self) -> bool:
        """Whether it holds whole numbers that name things or count the rows, and so measure nothing.

        Raises
        ------
        DataError
            If it is meant to hold numbers, and a cell is none.
        """
        if not self.holds_numbers:
            return False
        values = self.table.numbers(self.index, contents.other_uses())
        is_named_as_rows = _ROW_NAME.fullmatch(self.name) is not None
        starts_to_count = len(values) >= 10 and values[0] in (0, 1) and values[1] == values[0] + 1
        if self.is_only_input or not (self.is_named_as_identifier or is_named_as_rows or starts_to_count):
            return False
        if contents.holds_durations(self.table, self.index) or np.any(values % 1 > 0):
            return False
        counts_rows = starts_to_count and not _AXIS_NAME.fullmatch(self.name) and bool(np.all(np.diff(values) == 1))
        numbers_rows = is_named_as_rows and self.distinct_count == len(values)
        return self.is_named_as_identifier or numbers_rows or counts_rows

    @cached_property
    def distinct_count(self) -> int:
        """How many different values it has in all rows. A sample cannot tell thousands of labels from identifiers."""
        if self.holds_numbers:
            return len(np.unique(self.table.numbers(self.index)))
        column = self.table.columns[self.index]
        return int(column.nunique()) if hasattr(column, "nunique") else len(set(column.tolist()))
