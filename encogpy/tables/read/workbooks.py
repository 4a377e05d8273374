"""A workbook's sheet has titles and dirty cells as a CSV file has, so it is turned into one."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

from encogpy.support.faults import Unreadable, through_library
from encogpy.support.spelling import option
from encogpy.tables import cells
from encogpy.tables.read import limits

WORKBOOKS = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd", ".ods": "odfpy"}
# The texts of the cells that are not empty, by row and then by column, both counted from 0.
_Cells: TypeAlias = dict[int, dict[int, str]]


class Sheet(NamedTuple):
    """UTF-8 with tabs. In `as_shown`, if there is that, the cells formatted as percentages are 100 times as large."""

    text: bytes
    as_shown: bytes | None
    notes: tuple[str, ...]


class _Row(NamedTuple):
    """A sheet's row: its number from 0, its values by column, and the columns that show a percentage."""

    number: int
    values: dict[int, Any]
    percentage_columns: list[int]


def read_sheet(path: Path, name: str | None, *, keep_empty_columns: bool) -> Sheet:
    """Turn a sheet of a workbook into text with tabs.

    Parameters
    ----------
    path
        The workbook.
    name
        The sheet. By default the first that is more than a cover.
    keep_empty_columns
        Whether columns with no cell keep their places.

    Raises
    ------
    Unreadable
        If it has no such sheet, is damaged or too large, or its package is not installed.
    """
    import pandas

    stored_bytes = path.stat().st_size
    with path.open("rb") as file, through_library(WORKBOOKS[path.suffix.lower()]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about styles, which are not read
        with pandas.ExcelFile(file, _checked_engine(file, stored_bytes)) as book:
            names = [str(title) for title in book.sheet_names]
            if name not in (None, *names):
                raise Unreadable(f"it has no sheet {name!r}, only: {', '.join(names)}")
            sheets = (
                (title, *_gather_texts(_read_rows(book, title), stored_bytes)) for title in ([name] if name else names)
            )
            first = next(sheets)
            chosen, texts, shown = next((sheet for sheet in chain([first], sheets) if not _is_cover(sheet[1])), first)
    filled = {column for row in texts.values() for column in row}
    height = max(texts, default=-1) + 1
    width = max(filled, default=-1) + 1
    limits.require_density(height, width, sum(map(len, texts.values())))
    columns = [*range(width)] if keep_empty_columns else sorted(filled)
    limits.require_memory(limits.CELL_BYTES * height * len(columns))
    as_shown = {number: row | shown.get(number, {}) for number, row in texts.items()} if shown else None
    has_choice = len(names) > 1 and name is None
    notes = (f"Read the sheet {chosen!r}. Choose another with {option('sheet')}.",) if has_choice else ()
    return Sheet(_join_with_tabs(texts, columns), _join_with_tabs(as_shown, columns) if as_shown else None, notes)


def _checked_engine(file: IO[bytes], stored_bytes: int) -> str | None:
    """The reader of a zipped workbook, whose parts never unpack to more than they declare. pandas finds any other."""
    if file.read(2) != b"PK":
        file.seek(0)
        return None
    with zipfile.ZipFile(file) as archive:
        limits.require_modest_growth(sum(part.file_size for part in archive.infolist()), stored_bytes)
        return "odf" if "content.xml" in archive.namelist() else "openpyxl"


def _is_cover(texts: _Cells) -> bool:
    """Whether a sheet is empty, or has only a few lines of words."""
    lines = [[*row.values()] for row in texts.values()] if len(texts) < 10 else None
    return lines is not None and all(len(line) == 1 and not cells.is_number(line[0]) for line in lines)


def _read_rows(book: Any, name: str) -> Iterator[_Row]:
    """A sheet's rows. pandas would fill the rectangle up to the farthest cell, so that is measured or avoided."""
    import pandas

    if book.engine == "openpyxl":
        return _read_xlsx_rows(book.book[name])
    if book.engine == "xlrd":
        sheet = book.book.sheet_by_name(name)
        empty = sum(sheet.row_types(row).count(0) for row in range(sheet.nrows))
        limits.require_density(sheet.nrows, sheet.ncols, sheet.nrows * sheet.ncols - empty)
    elif book.engine == "odf":
        _measure_ods(book.book, name)
    frame = pandas.read_excel(book, name, header=None, dtype=object, keep_default_na=False)
    rows = enumerate(frame.where(frame.notna(), "").to_numpy(object))
    return (_Row(number, dict(enumerate(values)), []) for number, values in rows)


def _read_xlsx_rows(sheet: Any) -> Iterator[_Row]:
    """The rows that an xlsx sheet has written, without the cells that hold an error."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # Those that a file declares are often wrong.
    empty_rows = spanned_cells = written_cells = 0
    for number, row in enumerate(sheet.iter_rows()):
        if not row:
            limits.require_few_empty_lines(empty_rows := empty_rows + 1)
            continue
        written = [cell for cell in row if cell is not EMPTY_CELL]
        spanned_cells = spanned_cells + len(row)
        written_cells = written_cells + len(written)
        limits.require_density(number + 1, spanned_cells // (number + 1), written_cells)
        filled = [cell for cell in written if cell.value is not None and cell.data_type != "e"]
        percentages = [
            cell.column - 1
            for cell in filled
            if type(cell.value) in (int, float) and "%" in cell.number_format.replace('"%"', "").replace("\\%", "")
        ]
        yield _Row(number, {cell.column - 1: _whole_if_it_is(cell.value) for cell in filled}, percentages)


def _whole_if_it_is(value: object) -> object:
    """A float with no fraction as an int, and any other value as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _measure_ods(document: Any, name: str) -> None:
    """Refuse a sheet that is too large. OpenDocument repeats a row, a cell or a space as often as it says."""
    from odf import namespaces, table, text

    def repeats(element: Any, what: str) -> int:
        return int(element.attributes.get((namespaces.TABLENS, f"number-{what}-repeated"), 1))

    sheet = next(sheet for sheet in document.getElementsByType(table.Table) if sheet.getAttribute("name") == name)
    limits.require_memory(4 * sum(int(run.getAttribute("c") or 1) for run in sheet.getElementsByType(text.S)))
    rows = height = width = written_cells = 0
    for row in sheet.getElementsByType(table.TableRow):
        rows, columns = rows + repeats(row, "rows"), 0
        for cell in (child for child in row.childNodes if hasattr(child, "qname")):
            columns += repeats(cell, "columns")
            if (namespaces.OFFICENS, "value-type") in cell.attributes:
                height = rows
                width = max(width, columns)
                written_cells = written_cells + 1
    limits.require_density(height, width, written_cells)


def _text_of(value: object) -> str:
    """A cell's value as one line of text."""
    if isinstance(value, str):
        return " ".join(value.splitlines())
    text = str(value)
    # A workbook's own number must not pass for one with grouped thousands.
    return f"{text}0" if isinstance(value, float) and cells.reads_two_ways(text) else text


def _gather_texts(rows: Iterator[_Row], stored_bytes: int) -> tuple[_Cells, _Cells]:
    """All cells as they are held, and the percentages as they are shown."""
    texts = _Cells()
    shown = _Cells()
    length = 0
    for number, values, percentage_columns in rows:
        # Any number of cells can share one long text.
        length += sum(len(value) for value in values.values() if isinstance(value, str))
        limits.require_modest_growth(length, stored_bytes)
        if row := {column: _text_of(value) for column, value in values.items() if value != ""}:
            texts[number] = row
        if percentage_columns:
            shown[number] = {column: _text_of(float(f"{100 * values[column]:.15g}")) for column in percentage_columns}
    return texts, shown


def _join_with_tabs(texts: _Cells, columns: list[int]) -> bytes:
    """These columns of the cells, as UTF-8 with tabs."""
    with io.TextIOWrapper(buffer := io.BytesIO(), "utf-8", newline="") as file:
        rows = (texts.get(number, {}) for number in range(max(texts, default=-1) + 1))
        csv.writer(file, delimiter="\t", lineterminator="\n").writerows(map(row.get, columns) for row in rows)
        file.flush()
        return buffer.getvalue()
