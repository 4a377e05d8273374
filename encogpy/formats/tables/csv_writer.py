"""Writing columns as CSV in UTF-8, so that text stays text in a spreadsheet."""

from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from encogpy.model.data import cells
from encogpy.support.arrays import row_blocks


def _cell(value: object) -> str:
    text = str(value)
    if not isinstance(value, str):
        return text
    if text.lstrip().startswith(cells.FORMULA_STARTS) and not cells.is_number(text):
        text = "'" + text
    # A spreadsheet may split at semicolons or tabs too, and would then see a new start of a cell.
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',";\t\r\n') else text


def csv_blocks(names: Sequence[str], columns: Sequence[NDArray[Any]]) -> Iterator[bytes]:
    yield (",".join(map(_cell, names)) + "\n").encode()
    writers = [repr if column.dtype.kind == "f" else _cell for column in columns]
    for rows in row_blocks(0, len(columns[0]), 8 * len(columns)):
        texts = (map(write, column[rows].tolist()) for write, column in zip(writers, columns, strict=True))
        yield "".join(",".join(row) + "\n" for row in zip(*texts, strict=True)).encode()
