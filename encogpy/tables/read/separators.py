"""Finding what separates the cells in the first lines of a table."""

import re

from encogpy.tables import cells
from encogpy.tables.read.likeness import Likeness, likeness_of
from encogpy.tables.read.options import BLANKS
from encogpy.tables.read.records import Record, sample_of, usual_width

# On a tie the first wins, because a comma may also be a decimal mark.
SEPARATORS = ("\t", ";", "|", ",")
# Blanks that prose does not have: a tab, a run of them, or one beside a quote.
_DELIBERATE_BLANKS = re.compile(r'\t|  |" | "')
# A cell's first words show whether it is a run of numbers.
_WORDS_TRIED = 20


def find_separator(lines: list[str]) -> str:
    """The separator that splits the most lines into equally many cells: one of `SEPARATORS`, or `BLANKS`."""
    samples = {separator: sample_of(lines, separator) for separator in SEPARATORS}
    widths = {separator: usual_width(sample) for separator, sample in samples.items()}
    words = sample_of(lines, BLANKS)
    splitting = [separator for separator in SEPARATORS if widths[separator][0] > 1]
    best = max(splitting, key=lambda separator: widths[separator][1], default=",")
    if usual_width(words)[0] == 1:
        return best
    if not splitting:
        last = next((record for record in reversed(words) if not record.is_comment), words[-1])
        numbers = sum(map(cells.is_number, last.cells)) + bool(_DELIBERATE_BLANKS.search(lines[last.line - 1].strip()))
        return BLANKS if numbers > 1 or '" "' in lines[0].replace("\t", " ") else best
    is_aligned = best == "\t" and (_tabs_only_align(lines, words) or _has_spaces_between_names(lines, words))
    return BLANKS if is_aligned or _leaves_numbers_joined(best, samples[best], words) else best


def _tabs_only_align(lines: list[str], words: list[Record]) -> bool:
    """Whether the lines with tabs differ in how many they have, and agree in their number of words."""
    rows = [record for record in words if "\t" in lines[record.line - 1].strip() and not record.is_comment]
    tab_counts = {lines[record.line - 1].rstrip().count("\t") for record in rows}
    return len(rows) > 2 and len(tab_counts) > 1 and len({len(record.cells) for record in rows}) == 1


def _has_spaces_between_names(lines: list[str], words: list[Record]) -> bool:
    """Whether a line with no tabs has a word for each cell in the rows of data beneath it."""
    first = next((index for index, record in enumerate(words) if "\t" in lines[record.line - 1]), 0)
    if not first or likeness_of(words[first], words[first + 1 :]) > Likeness.DATA:
        return False
    names = [word for word in words[first - 1].cells if word != "#"]
    is_adjacent = words[first - 1].end == words[first].line
    return is_adjacent and {len(record.cells) for record in words[first:]} == {len(names)}


def _is_run_of_numbers(cell: str) -> bool:
    """Whether a cell is mostly numbers with blanks between them."""
    words = cell.split(maxsplit=_WORDS_TRIED)[:_WORDS_TRIED]
    return len(words) > 1 and 2 * sum(map(cells.is_number, words)) > len(words) and not cells.is_number(cell)


def _leaves_numbers_joined(separator: str, rows: list[Record], words: list[Record]) -> bool:
    """Whether most rows keep several numbers in a cell, where blanks would split every row alike."""
    lead = usual_width(words)[1] - usual_width(rows)[1]
    last_words = words[-1].cells
    if lead < 0 or sum(map(cells.is_number, last_words)) < 2 or any(word.endswith(separator) for word in last_words):
        return False
    runs = [next(filter(_is_run_of_numbers, record.cells), "") for record in rows]
    if 2 * sum(map(bool, runs)) <= len(runs):
        return False
    # Under a name of as many words, whole numbers with single spaces may be one value, as a phone number is.
    return lead > 0 or any("." in run or "  " in run for run in runs) or (separator == "\t" and bool(runs[0]))
