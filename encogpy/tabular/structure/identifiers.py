"""Identifiers of the rows' subjects, told from labels with many levels.

New rows are of new patients, so a patient's identifier is of no use to a model, and its rows must be held out together.
But new rows are of the same stores and postcodes, whose mean targets are among the best inputs. The two can hold the
same values, so a name or an address decides where there is one, and otherwise how alike a group's rows are.
"""

import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Flags, Integers
from encogpy.support.spelling import option
from encogpy.tables.cells import key_of
from encogpy.tables.columns.column import IGNORED
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import SAMPLE_ROWS
from encogpy.tables.table import Table
from encogpy.tabular.structure.likeness import Pairs, ranks_of
from encogpy.tabular.structure.naming import Naming, read_name, says_identifier
from encogpy.tabular.task import Task

_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.\w{2,}")
_PHONE = re.compile(r"\+\d[\d ()-]{8,}|\(?\d{3}\)?[ -]\d{3}-\d{4}|\d{3}-\d\d-\d{4}")
_HASH = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{12,}", re.IGNORECASE)
_SERIAL = re.compile(r"[^\W\d]{1,12}[-_ ]?\d+")
_TEXTS_READ = 50
# Under a name such as `subject` or `student`, fewer values may be kinds: Maths and French, or yes and no.
_LEAST_SERIALS, _LEAST_WORDS = 5, 20
# Fewer groups or pairs of rows cannot show how alike they are.
_LEAST_GROUPS, _LEAST_PAIRS = 10, 30
# Likenesses of the target, from which a group's rows have much of it in common, and all of it.
_SIMILAR, _SAME = 0.5, 0.95
# By chance, a likeness has a standard deviation of about 1 / √pairs. This many are beyond chance.
_DEVIATIONS = 4
# Rows for each value: under which most new rows will bring a new one, up to which a group is small, and from which a
# customer comes back so often that new rows will be of known ones.
_SELDOM, _SMALL, _REGULAR = 3, 12, 20
# A value stands for "unknown" if it has this proportion of the rows, and this many times the next one's.
_PLACEHOLDER_PROPORTION, _PLACEHOLDER_FACTOR = 0.1, 10


class Identifier(NamedTuple):
    """A column that the model does not keep. `groups` numbers its subjects, unless none has several rows."""

    column: int
    groups: Integers | None


def find_identifiers(task: Task, *, among_numbers: bool = True) -> list[Identifier]:
    """Return the columns that identify the rows' subjects.

    A column that the user has called labels or numbers is none. One that is ignored still ties its rows together.

    Parameters
    ----------
    task : Task
        The table and its targets.
    among_numbers : bool
        Whether a column that is typed as numbers may be one.
    """
    table = task.table
    found = []
    for index in task.inputs:
        is_free = task.given_kinds.get(index, (IGNORED,))[0] == IGNORED
        if is_free and table.kind(index) in ("Ociuf" if among_numbers and len(task.inputs) > 1 else "Oc"):
            # A column that cannot be read is refused when it is fitted, unless it is ignored.
            with suppress(DataError):
                found.append(_as_identifier(task, RawColumn(table, index)))
    return [identifier for identifier in found if identifier]


def without_identifiers(task: Task, identifiers: list[Identifier]) -> Task:
    """Return the task with these columns left out of the model."""
    reason = f"an identifier, which the model does not keep; {option('categorical')} would use it"
    left_out = {identifier.column: (IGNORED, reason) for identifier in identifiers}
    return replace(task, given_kinds=left_out | task.given_kinds)


def as_groups(codes: Integers, is_missing: Flags) -> Integers:
    """Return each row's group, from 0. A row whose value is missing, or a placeholder, is a group of its own."""
    sizes = np.bincount(codes[~is_missing], minlength=max(int(codes.max()) + 1, 2))
    second, largest = np.partition(sizes, -2)[-2:]
    if largest >= max(_PLACEHOLDER_PROPORTION * len(codes), _PLACEHOLDER_FACTOR * second):
        is_missing = is_missing | (codes == sizes.argmax())
    groups = np.where(is_missing, len(sizes) + np.arange(len(codes)), codes)
    return np.asarray((np.cumsum(np.bincount(groups) > 0) - 1)[groups])


def _as_identifier(task: Task, raw: RawColumn) -> Identifier | None:
    """Judge one column."""
    is_typed = raw.table.kind(raw.index) in "iuf"
    if is_typed and np.any(raw.table.numbers(raw.index)[:SAMPLE_ROWS] % 1 > 0):
        return None
    naming = read_name(raw.name)
    if not is_typed and (_has_form(raw, _ADDRESS) or _has_form(raw, _PHONE)):
        # A manager's address is not kept either, but new rows will have the same managers.
        return Identifier(raw.index, None if naming is Naming.SHARED else _group_rows(raw))
    if naming in (Naming.PERSON, Naming.ACCOUNT):
        return _judge_named(task, raw, naming) if _has_enough_values(raw) else None
    if naming is Naming.SHARED and not says_identifier(raw.name):
        return None
    if naming is Naming.OTHER and not is_typed:
        if len(raw.sample.texts) <= _LEAST_GROUPS or raw.holds_numbers or raw.holds_dates:
            return None
        naming = Naming.IDENTIFIER if _has_form(raw, _HASH) else naming
    if naming is Naming.OTHER:
        groups = _group_numbers(raw) if is_typed else _group_rows(raw, least_repeats=1.5)
    else:
        groups = _group_rows(raw)
    return Identifier(raw.index, groups) if groups is not None and _are_subjects(task, raw, naming, groups) else None


def _judge_named(task: Task, raw: RawColumn, naming: Naming) -> Identifier | None:
    """A person is always a subject. So is a customer, unless each has many rows that differ, as ratings do."""
    groups = _group_rows(raw)
    if raw.table.kind(raw.index) in "iuf" and not says_identifier(raw.name) and _may_count(task, raw, groups):
        return None
    if groups is None:
        # What is called an id, and never repeats, is left out anyway.
        return None if raw.is_named_as_identifier else Identifier(raw.index, None)
    if naming is Naming.ACCOUNT and _mean_size(groups) >= _REGULAR:
        pairs = Pairs(task, groups)
        copied, compared = pairs.count_copied_inputs(raw.index)
        if pairs.target_likeness < _SIMILAR and 2 * copied <= compared:
            return None
    return Identifier(raw.index, groups)


def _may_count(task: Task, raw: RawColumn, groups: Integers | None) -> bool:
    """Whether numbers under a name such as `passenger` or `guest_number` show no sign of naming people."""
    if groups is None:
        return True
    pairs = Pairs(task, groups)
    copied, compared = pairs.count_copied_inputs(raw.index)
    if _are_in_blocks(groups) or 2 * copied >= max(compared, 1):
        return False
    is_chance = pairs.target_likeness * math.sqrt(len(pairs)) < _DEVIATIONS
    return is_chance or not _is_arbitrary(task, raw)


def _are_subjects(task: Task, raw: RawColumn, naming: Naming, groups: Integers) -> bool:
    """Whether the rows of a group are alike enough. The less the name says, the more it takes."""
    if groups.max() + 1 < _LEAST_GROUPS:
        return False
    pairs = Pairs(task, groups)
    if len(pairs) < _LEAST_PAIRS or pairs.target_likeness < _SIMILAR:
        return False
    size = _mean_size(groups)
    if naming is not Naming.OTHER and size < _SELDOM:
        return True
    if naming is Naming.SHARED:
        return False
    copied, compared = pairs.count_copied_inputs(raw.index)
    if naming is Naming.IDENTIFIER:
        shares_target = pairs.target_likeness >= _SAME and (size <= _SMALL or _are_in_blocks(groups))
        return shares_target or 2 * copied >= max(compared, 1)
    if copied < max(2, 0.8 * compared):
        return False
    return raw.table.kind(raw.index) not in "iuf" or _is_arbitrary(task, raw)


def _is_arbitrary(task: Task, raw: RawColumn) -> bool:
    """Whether the targets of neighbouring numbers are unrelated. Those of a year or a dose follow a curve."""
    targets = task.table.numbers(task.targets[0]) if task.classes is None else task.classes
    groups = np.unique(raw.table.numbers(raw.index), return_inverse=True)[1]
    means = np.bincount(groups, ranks_of(targets)) / np.bincount(groups)
    return bool(np.mean(np.diff(means) ** 2) > means.var())


def _are_in_blocks(groups: Integers) -> bool:
    return bool(np.count_nonzero(np.diff(groups)) <= 1.1 * groups.max())


def _mean_size(groups: Integers) -> float:
    return len(groups) / (int(groups.max()) + 1)


def _has_form(raw: RawColumn, form: re.Pattern[str]) -> bool:
    """Whether most of a column's texts are of this form."""
    texts = [text for text in raw.sample.texts[:_TEXTS_READ] if text]
    return 2 * sum(form.fullmatch(text) is not None for text in texts) > len(texts)


def _has_enough_values(raw: RawColumn) -> bool:
    """Whether a column that is named after a person has the values of an identifier, and not those of a kind."""
    if says_identifier(raw.name):
        return True
    is_serial = raw.table.kind(raw.index) in "iuf" or _has_form(raw, _SERIAL)
    is_named = raw.name.casefold().endswith("name")
    return len(raw.sample.texts) > (_LEAST_SERIALS if is_serial or is_named else _LEAST_WORDS)


def _count_values(table: Table, index: int) -> int:
    """How many different cells a column has, without reading each of them as a label."""
    column = table.columns[index]
    try:
        return int(column.nunique(dropna=False)) if hasattr(column, "nunique") else len(set(column.tolist()))
    except TypeError:
        return len(table.labels(index).texts)  # It refuses the cell by name.


def _group_rows(raw: RawColumn, least_repeats: float = 1.0) -> Integers | None:
    """The groups of a column of labels, or None if its values have no more rows than this on average."""
    table = raw.table
    if _count_values(table, raw.index) * least_repeats >= len(table):
        return None
    codes, texts = labels = table.labels(raw.index)
    keys: dict[str, int] = {}
    spellings = np.array([keys.setdefault(key_of(text), len(keys)) for text in texts])
    groups = as_groups(spellings[codes], labels.is_missing())
    return groups if _mean_size(groups) > least_repeats else None


def _group_numbers(raw: RawColumn) -> Integers | None:
    """The groups of whole numbers that count things off. None for any others."""
    values = raw.table.numbers(raw.index)
    low, high = float(values.min()), float(values.max())
    if not _LEAST_GROUPS <= high - low + 1 <= len(values):
        return None
    groups = as_groups((values - low).astype(np.intp), np.zeros(len(values), np.bool_))
    return groups if _mean_size(groups) >= 2 else None
