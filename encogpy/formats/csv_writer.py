"""Writing columns as CSV in UTF-8, so that text stays text in a spreadsheet."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from numpy.typing import NDArray

from encogpy.support.arrays import row_blocks
from encogpy.support.text import escaped
from encogpy.tables import cells


def _format_cell(value: object, *, for_terminal: bool) -> str:
    text = str(value)
    if not isinstance(value, str):
        return text
    if for_terminal:
        text = escaped(text)
    if text.lstrip().startswith(cells.FORMULA_STARTS) and not cells.is_number(text):
        text = "'" + text
    # A spreadsheet may split at semicolons or tabs too, and would then see a new start of a cell.
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',";\t\r\n') else text


def csv_blocks(names: Sequence[str], columns: Sequence[NDArray[Any]], *, for_terminal: bool = False) -> Iterator[bytes]:
    """Yield the header, and then blocks of rows. Control codes are escaped `for_terminal`, which would obey them."""
    cell = partial(_format_cell, for_terminal=for_terminal)
    yield (",".join(map(cell, names)) + "\n").encode(errors="backslashreplace")
    writers = [repr if column.dtype.kind == "f" else cell for column in columns]
    for rows in row_blocks(0, len(columns[0]), 8 * len(columns)):
        texts = (map(write, column[rows].tolist()) for write, column in zip(writers, columns, strict=True))
        yield "".join(",".join(row) + "\n" for row in zip(*texts, strict=True)).encode(errors="backslashreplace")
