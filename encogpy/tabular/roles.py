"""The roles that a user's options give to a table's columns."""

from collections.abc import Sequence
from dataclasses import replace

from encogpy.errors import OptionError
from encogpy.nn.topology import Monotonicity
from encogpy.support.spelling import option_name
from encogpy.tables.columns.column import CATEGORY, IGNORED, NUMBER, TEXT
from encogpy.tables.contents import holds_dates, holds_numbers
from encogpy.tables.dates import read_dates
from encogpy.tables.encoding import Encoding
from encogpy.tables.schema import DAYS
from encogpy.tables.table import Table, shown


def indices_of(table: Table, names: Sequence[str]) -> list[int]:
    """The indices of named columns. An entry may list several between commas, unless a column has that very name."""
    parts = (part for name in names for part in ([name] if table.matches(name) else name.split(",")))
    return [table.find(name) for name in parts]


def given_kinds(
    table: Table,
    ignore: Sequence[str],
    categorical: Sequence[str],
    numeric: Sequence[str],
    weight: str | None,
    targets: list[int],
    text: Sequence[str] = (),
) -> dict[int, tuple[str, str]]:
    """The kind of each column that the user has spoken for, and the reason, as `Roles.given` takes them.

    Parameters
    ----------
    table
        The table.
    ignore, categorical, numeric, weight, text
        The names that the options of these keywords have.
    targets
        The indices of the targets.

    Raises
    ------
    OptionError
        If a column is given two uses.
    DataError
        If a name is not that of exactly one column.
    """
    given: dict[int, tuple[str, str]] = {}
    for names, kind, reason in (
        (ignore, IGNORED, f"by {option_name('ignore')}"),
        (categorical, CATEGORY, f"by {option_name('categorical')}"),
        (numeric, NUMBER, f"by {option_name('numeric')}"),
        (text, TEXT, f"by {option_name('text')}"),
        ([weight] if weight else [], IGNORED, "the row weights"),
    ):
        for index in indices_of(table, names):
            if given.get(index, (kind,))[0] != kind or (kind in (IGNORED, TEXT) and index in targets):
                raise OptionError(f"The options give column {shown(table.names[index])} two uses. Keep one.")
            given[index] = kind, reason
    for name in filter(None, table.names):
        table.find(name)  # It refuses a name that two columns have.
    return given


def with_dates_as_numbers(table: Table, given: dict[int, tuple[str, str]]) -> Table:
    """The table with days since 1970 in the columns of dates that the user calls numeric."""
    dated = [index for index, (kind, _) in given.items() if kind == NUMBER and holds_dates(table, index)]
    values = list(table.columns)
    units = dict(table.units)
    for index in dated:
        values[index], order = read_dates(table, index)
        units[table.names[index]] = DAYS + order
    return replace(table, columns=values, units=units) if dated else table


def monotonic_columns(table: Table, monotonic: Sequence[tuple[str, int]], targets: list[int]) -> dict[str, int]:
    """The direction of each monotonic column, by the table's spelling of its name.

    Raises
    ------
    OptionError
        If one is a target, or holds labels.
    """
    directions = {}
    for name, direction in monotonic:
        index = table.find(name)
        has_order = table.kind(index) == "b" or holds_dates(table, index) or holds_numbers(table, index)
        if index in targets or not has_order:
            fault = "is a target" if index in targets else "holds labels, which have no order"
            raise OptionError(f"A monotonic column is an input of numbers or dates, and {shown(name)} {fault}.")
        directions[table.names[index]] = direction
    return directions


def monotonicity_of(encoding: Encoding, directions: dict[str, int]) -> Monotonicity | None:
    """The columns' directions as a network takes them. Of two classes, the positive one's probability follows them.

    Raises
    ------
    OptionError
        If there are more than two classes.
    """
    if not directions:
        return None
    if encoding.classes is not None and encoding.positive_index is None:
        raise OptionError(f"monotonic is for numbers or for two classes, and there are {len(encoding.classes)}.")
    inputs = tuple(directions.get(column.name, 0) for column in encoding.input_columns for _ in range(column.width))
    outputs = (1 if encoding.positive_index in (None, index) else -1 for index in range(encoding.widths[1]))
    return Monotonicity(inputs, tuple(outputs))
