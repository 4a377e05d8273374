"""Finding the row that has the names, under any titles, comments and upper row of a double header."""

from statistics import median_high

from encogpy.tables.dates import looks_like_a_date
from encogpy.tables.read.likeness import Likeness, likeness_of
from encogpy.tables.read.records import Record

MOST_TITLE_LINES = 50
# The last rows of the sample are the least likely to be titles.
_LAST_ROWS = 20


def header_index(sample: list[Record]) -> int:
    """The index of the row that has the names.

    A title is emptier than the rows. So is a header with blank names, but data follows that, and not names.
    """
    columns = _usual_columns(sample)
    index = next(index for index, record in enumerate(sample) if 2 * record.filled >= len(columns))
    while (later := _later_header(sample, index, columns)) is not None:
        index = later
    return _sparse_header_above(sample, index, columns) if index else 0


def _usual_columns(sample: list[Record]) -> list[int]:
    """The columns that most rows of the table fill."""
    rows = [record for record in sample if not record.is_comment] or sample
    typical = max(median_high(record.filled for record in part) for part in (rows, rows[-_LAST_ROWS:]))
    full = [record for record in rows if record.filled >= typical]
    counts = [sum(bool(record.cell(i)) for record in full) for i in range(max(len(record.cells) for record in full))]
    return sorted(sorted(range(len(counts)), key=lambda index: -counts[index])[:typical])


def _is_remark(record: Record) -> bool:
    """Whether a row is a key and a value, as "Source:,a survey" and "Exported,2025-11-07" are."""
    texts = [cell for cell in record.cells if cell]
    if len(texts) != 2:
        return False
    key, value = texts
    return key.endswith(":") or (looks_like_a_date(value) and not looks_like_a_date(key))


def _later_header(sample: list[Record], index: int, columns: list[int]) -> int | None:
    """Where the names are more likely to be, if the row at `index` is a title."""
    top = sample[index]
    if index + 1 == len(sample):
        return None
    below = sample[index + 1]
    if len(top.cells) == 1 < below.filled - 1 or (top.is_comment and below.is_comment):
        return index + 1
    if top.is_comment:
        return index + 1 if likeness_of(below, sample[index + 2 :]) >= Likeness.UNSURE else None
    for later, record in enumerate(sample[index + 1 : index + MOST_TITLE_LINES], index + 1):
        if record.is_comment:
            continue
        if (needed := _needed_to_be_header(sample, index, later, columns)) is not None:
            return later if likeness_of(record, sample[later + 1 :]) >= needed else None
        if record.filled > 2:
            break
    return None


def _needed_to_be_header(sample: list[Record], index: int, later: int, columns: list[int]) -> Likeness | None:
    """How plainly a later row must hold names, for those from `index` on to be skipped. None if it cannot."""
    top, record = sample[index], sample[later]
    has_remark = any(map(_is_remark, sample[index:later]))
    starts_a_block = record.line > sample[later - 1].end and later + 1 < len(sample)
    is_set_apart = starts_a_block and sample[later + 1].line == record.end
    if has_remark and is_set_apart:
        return Likeness.UNSURE
    # The first column may be an index, which needs no name.
    if all(top.cell(column) for column in columns[1:]):
        return None
    if record.filled <= top.filled:
        names_the_rest = later == index + 1 and all(record.cell(column) for column in columns[1:])
        return Likeness.LIKELY_NAMES if top.filled == 1 and names_the_rest and not record.cells[0] else None
    looks_like_a_title = top.filled == 1 or has_remark or is_set_apart
    if later > index + 1:  # The rows between may be data.
        return Likeness.LIKELY_NAMES if looks_like_a_title else Likeness.NAMES
    if looks_like_a_title:
        return Likeness.UNSURE
    return Likeness.NAMES if 2 * top.filled > len(columns) else Likeness.LIKELY_NAMES


def _sparse_header_above(sample: list[Record], index: int, columns: list[int]) -> int:
    """If the row at `index` is data, what was taken for a title above it is a header with mostly blank names."""
    first = sample[index]
    if (likeness := likeness_of(first, sample[index + 1 :])) >= Likeness.UNSURE:
        return index
    for earlier in reversed(range(max(index - MOST_TITLE_LINES, 0), index)):
        record = sample[earlier]
        if record.is_comment or record.end < sample[earlier + 1].line or len(record.cells) <= columns[-1]:
            break
        if earlier and likeness_of(record, sample[earlier + 1 :]) < Likeness.UNSURE:
            continue
        # A lone first cell may as well be a title, over names that are numbers or that come back as labels.
        is_lone = not any(record.cells[columns[0] + 1 :])
        return index if is_lone and (first.has_number or likeness > Likeness.DATA) else earlier
    return index
