"""Numbers in the text files of Encog, FANN and Proben1."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from encogpy.support.arrays import Floats
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.tables.table import shown

_WHOLE = re.compile(r"\s*\d{1,18}\s*", re.ASCII)


def lines_of(path: PathLike) -> Iterator[str]:
    """The lines that are not blank, trimmed."""
    with Path(path).open(encoding="utf-8-sig") as file:
        yield from filter(None, map(str.strip, file))


def is_whole(word: str) -> bool:
    """Whether it spells a whole number from 0 to 10^18."""
    return bool(_WHOLE.fullmatch(word))


def whole_numbers(words: Iterable[str], what: str) -> list[int]:
    """Parse counts. `what` names them in a refusal."""
    listed = list(words)
    for word in listed:
        if not is_whole(word):
            raise Unreadable(f"{what} has {shown(word)}, where a whole number from 0 to 10^18 belongs")
    return list(map(int, listed))


def real_numbers(words: Iterable[str], what: str) -> Floats:
    """Parse decimal numbers. `what` names them in a refusal."""

    def parsed() -> Iterator[float]:
        for word in words:
            try:
                yield float(word.replace("_", "?"))  # Python would skip an underscore.
            except ValueError:
                hint = ". Decimals need a point, not a comma" if re.fullmatch(r"[-+]?\d+,\d+\S*", word) else ""
                raise Unreadable(f"{what} has {shown(word)}, which is not a number{hint}") from None

    return np.fromiter(parsed(), np.float64)


def required(entries: Mapping[str, str], key: str) -> str:
    """The value of a key that a whole file has."""
    if key not in entries:
        raise Unreadable(f"it has no {key}, so it is cut short or damaged")
    return entries[key]


def require_count(found: int, expected: int, what: str) -> None:
    """Refuse a file that holds more or fewer of something than its sizes call for."""
    if found != expected:
        cause = "cut short or damaged" if found < expected else "damaged"
        raise Unreadable(f"its sizes call for {expected:,} {what}, and it holds {found:,}, so it is {cause}")
