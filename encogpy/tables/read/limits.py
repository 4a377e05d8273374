"""How large a table's file may turn out to be. A small file can unpack to, or stand for, more than any memory."""

import sys

from encogpy.support.arrays import MAX_ROWS
from encogpy.support.faults import Unreadable
from encogpy.support.host import host_memory
from encogpy.tables.table import MAX_COLUMNS

MAX_LINE_BYTES = 1 << 24
# Twice the rows of a sheet, all of which an export may write out.
MAX_EMPTY_LINES = 1 << 21
# A table of more cells than this must write one in `MAX_SPARSENESS` of them.
SPARSE_CELLS = 1 << 23
MAX_SPARSENESS = 1000
# A workbook that unpacks to more bytes than this may grow at most `MAX_GROWTH` times.
WORKBOOK_BYTES = 1 << 24
MAX_GROWTH = 200
# A number in float64, and the copy that reading makes of it.
CELL_BYTES = 16


def usable_memory() -> int:
    """The host's memory in bytes, or less under `ulimit -v`."""
    if sys.platform == "win32":
        return host_memory()
    import resource

    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return host_memory() if address_space == resource.RLIM_INFINITY else min(host_memory(), address_space)


def beyond_memory() -> str:
    """What to say of a table that does not fit in memory."""
    return (
        f"its table needs more than the limit of {usable_memory() / 2**30:.1f} GiB, which is all the memory here. "
        "Use fewer rows or columns"
    )


def require_memory(needed_bytes: int) -> None:
    """Raise Unreadable if so many bytes are more than the usable memory."""
    if needed_bytes > usable_memory():
        raise Unreadable(beyond_memory())


def require_size(rows: int, columns: int) -> None:
    """Raise Unreadable if a table has too many rows or columns."""
    if rows > MAX_ROWS:
        raise Unreadable(f"it has more than {MAX_ROWS:,} rows, which is the limit")
    if columns > MAX_COLUMNS:
        raise Unreadable(f"it has more than {MAX_COLUMNS:,} columns, which is the limit")


def require_few_empty_lines(count: int) -> None:
    """Raise Unreadable if a file has too many empty lines."""
    if count > MAX_EMPTY_LINES:
        raise Unreadable(f"it has more than {MAX_EMPTY_LINES:,} empty lines, which is the limit")


def require_density(rows: int, columns: int, written_cells: int) -> None:
    """Raise Unreadable if a large table leaves nearly all of its cells out, and so is far larger than its file."""
    if rows * columns > max(SPARSE_CELLS, MAX_SPARSENESS * written_cells):
        raise Unreadable(
            f"it spans {rows:,} rows and {columns:,} columns, and leaves nearly all of their cells out. Beyond "
            f"{SPARSE_CELLS:,} cells, the limit is {MAX_SPARSENESS:,} for each that is written. "
            "Delete any stray cells far from the table"
        )


def require_modest_growth(unpacked_bytes: int, stored_bytes: int) -> None:
    """Raise Unreadable if a workbook unpacks to far more than its size."""
    if unpacked_bytes > max(WORKBOOK_BYTES, MAX_GROWTH * stored_bytes):
        raise Unreadable(
            f"it unpacks to more than {WORKBOOK_BYTES >> 20} MiB and {MAX_GROWTH} times its size, "
            "which is the limit for a workbook. Save the table as CSV"
        )
