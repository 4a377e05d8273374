"""What a user can say about how to read a table."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from encogpy.errors import OptionError
from encogpy.support.checks import one_of, whole_number
from encogpy.tables import cells

# Stands for any run of spaces and tabs.
BLANKS = " "
KEEP_ADVICE = "--as-written would keep it."
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": BLANKS}


@dataclass(frozen=True)
class TableOptions:
    """How to read a file. What is None is found from its first lines."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int = 0
    header: bool = True
    sheet: str | None = None
    # Texts or numbers, or one text with commas between them. It becomes a tuple of texts.
    gaps: Any = None
    as_written: bool = False

    def __post_init__(self) -> None:
        separator = _SEPARATOR_NAMES.get(self.separator or "", self.separator)
        if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
            raise OptionError(f"The separator must be one character, 'tab' or 'space', not {separator!r}.")
        object.__setattr__(self, "separator", separator)
        if self.decimal is not None:
            one_of("decimal mark", self.decimal, (".", ","))
        whole_number("The number of rows to skip", self.skip_rows, at_least=0)
        if self.gaps is not None:
            gaps = self.gaps.split(",") if isinstance(self.gaps, str) else self.gaps
            listed = gaps if isinstance(gaps, Iterable) else [gaps]
            object.__setattr__(self, "gaps", tuple(sorted({cells.cleaned(str(gap)) for gap in listed})))
