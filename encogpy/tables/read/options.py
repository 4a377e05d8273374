"""What a user can say about how to read a table."""

from collections.abc import Iterable
from typing import Any

from encogpy.errors import OptionError
from encogpy.support.checks import one_of
from encogpy.support.options.declaring import Converted, OptionSet, declare, option_set
from encogpy.support.options.kinds import Kind, Switch, WholeNumber
from encogpy.support.spelling import option
from encogpy.tables import cells

# Stands for any run of spaces and tabs.
BLANKS = " "
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": BLANKS}


class _Separator(Kind):
    """One character, or a name for one."""

    def check(self, keyword: str, value: Any) -> str:
        separator = _SEPARATOR_NAMES.get(value, value) if isinstance(value, str) else ""
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise OptionError(f"The separator must be one character, 'tab' or 'space', not {value!r}.")
        return separator


class _DecimalMark(Kind):
    """A point or a comma."""

    def check(self, keyword: str, value: Any) -> str:
        return one_of("decimal mark", value, self.choices or ())


class _MissingTexts(Kind):
    """Texts or numbers, or one text with commas between them, as a tuple of texts."""

    def check(self, keyword: str, value: Any) -> tuple[str, ...]:
        texts = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
        return tuple(sorted({cells.cleaned(str(text)) for text in texts}))


@option_set
class TableOptions(OptionSet):
    """The separator, the header and the decimal mark are found from a file's first lines, unless they are given."""

    separator: str | None = declare(None, _Separator(metavar="CHAR"), "Between cells: one character, tab or space.")
    decimal: str | None = declare(
        None, _DecimalMark(choices=(".", ","), metavar="MARK"), "The decimal mark: a point or a comma."
    )
    encoding: str | None = declare(
        None, Kind(metavar="NAME"), "That of a text file, such as cp1252 or utf-16. The default is utf-8."
    )
    skip_rows: int = declare(0, WholeNumber(at_least=0), "How many lines to skip at the top.")
    header: bool = declare(True, Switch(), "Read the columns' names from a header. With none, they are 1, 2, 3 and on.")
    sheet: str | None = declare(None, Kind(metavar="NAME"), "The sheet of a workbook. The default is the first.")
    gaps: Converted[str | Iterable[str | float] | None, tuple[str, ...] | None] = declare(
        None,
        _MissingTexts(metavar="TEXT[,TEXT]"),
        "What counts as a missing value, beside an empty cell. The default is NA, ? and the like.",
    )
    as_written: bool = declare(False, Switch(), "Skip no row under the header, and merge no labels.")


def keep_advice() -> str:
    """The sentence that ends a note on something skipped."""
    return f"{option('as_written', True)} would keep it."
