"""The list of the kinds of column, which is all that fitting and the model file know of them."""

from encogpy.support.checks import one_of
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.date import DateColumn
from encogpy.tables.columns.ignored import IgnoredColumn
from encogpy.tables.columns.number import NumberColumn, RobustColumn
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.columns.target_encoding import TargetEncodedColumn
from encogpy.tables.columns.text import TextColumn

# They are asked in this order whether they recognise a column, and the last takes what is left.
KINDS: list[type[Column]] = [
    DateColumn,
    NumberColumn,
    RobustColumn,
    TextColumn,
    CategoryColumn,
    TargetEncodedColumn,
    IgnoredColumn,
]
# What any network can take: standardised numbers and indicators, with no NaN.
PLAIN_KINDS: tuple[type[Column], ...] = (NumberColumn, CategoryColumn)


def recognise(raw: RawColumn) -> type[Column]:
    """The kind of a column that the user has not spoken for.

    Raises
    ------
    DataError
        If it is meant to hold numbers, and a cell is none.
    """
    return next(kind for kind in KINDS if kind.recognises(raw)) if raw.name else IgnoredColumn


def kind_named(name: str) -> type[Column]:
    """The first kind that options and files know by this name.

    Raises
    ------
    OptionError
        If there is none.
    """
    names = [kind.kind for kind in KINDS]
    return KINDS[names.index(one_of("kind of column", name, dict.fromkeys(names)))]
