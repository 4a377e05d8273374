"""The kinds of value that options take. A kind checks a value from Python, and reads one from a command line."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, TypeAlias

from encogpy.errors import OptionError
from encogpy.support.checks import one_of, real_number, whole_number
from encogpy.support.spelling import option_name

Names: TypeAlias = str | int | Iterable[str | int]


@dataclass(frozen=True, kw_only=True)
class Kind:
    """Any value, which is checked where it is used. `metavar` and `choices` are for the help of its flag."""

    metavar: str | None = None
    choices: Collection[str] | None = None
    # Whether the flag may be given several times.
    repeats: ClassVar[bool] = False

    def check(self, keyword: str, value: Any) -> Any:
        """Return the value in its one normal form, which must pass this check unchanged, or raise an OptionError."""
        return value

    def parse(self, text: str) -> Any:
        """Return the value of a flag's text, or raise an OptionError."""
        return text

    def join(self, values: list[Any]) -> Any:
        """Return one value for all the uses of a flag that repeats."""
        return values


class Switch(Kind):
    """True or False. Its flag takes no text."""

    def check(self, keyword: str, value: Any) -> bool:
        if getattr(value, "ndim", 0) or value not in (False, True):
            raise OptionError(f"{option_name(keyword)} must be True or False, not {value!r}.")
        return bool(value)


class Choice(Kind):
    """One of the `choices`."""

    def check(self, keyword: str, value: Any) -> str:
        return one_of(keyword, value, self.choices or ())


@dataclass(frozen=True, kw_only=True)
class WholeNumber(Kind):
    """An integer within bounds."""

    at_least: int
    at_most: int = 2**63 - 1
    metavar: str = "N"

    def check(self, keyword: str, value: Any) -> int:
        return whole_number(option_name(keyword), value, at_least=self.at_least, at_most=self.at_most)

    def parse(self, text: str) -> int:
        try:
            return int(text)
        except ValueError:
            raise OptionError(f"{text!r} is not a whole number") from None


@dataclass(frozen=True, kw_only=True)
class ByteCount(WholeNumber):
    """A number of bytes, which a flag may give as 500M or 2G."""

    at_least: int = 1
    metavar: str = "SIZE"

    def parse(self, text: str) -> int:
        if not (found := re.fullmatch(r"(\d+\.?\d*(?:e\d{1,2})?) *(?:([kmgt])i?)?b?", text.lower())):
            raise OptionError(f"{text!r} is not a size, such as 500M or 2G")
        return int(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))


@dataclass(frozen=True, kw_only=True)
class Number(Kind):
    """A finite number within bounds. With `per_member`, it may be a list with one for each network."""

    at_least: float = -math.inf
    below: float = math.inf
    per_member: bool = False
    metavar: str = "X"

    def check(self, keyword: str, value: Any) -> float | tuple[float, ...]:
        def check_one(number: object) -> float:
            return real_number(option_name(keyword), number, at_least=self.at_least, below=self.below)

        return tuple(map(check_one, value)) if self.per_member and _is_many(value) else check_one(value)

    def parse(self, text: str) -> float:
        try:
            return float(text)
        except ValueError:
            raise OptionError(f"{text!r} is not a number") from None


@dataclass(frozen=True, kw_only=True)
class LayerSizes(Kind):
    """The widths of layers, as a tuple. The network checks each."""

    metavar: str = "N[,N]"

    def check(self, keyword: str, value: Any) -> tuple[int, ...]:
        return tuple(value) if _is_many(value) else (value,)

    def parse(self, text: str) -> list[int]:
        try:
            return [] if text in ("", "0", "none") else [int(size) for size in text.split(",")]
        except ValueError:
            raise OptionError(f"{text!r} is not a list of sizes, such as 32,16") from None


@dataclass(frozen=True, kw_only=True)
class ColumnName(Kind):
    """The name of one column, as text."""

    metavar: str = "COL"

    def check(self, keyword: str, value: Any) -> str:
        if _is_many(value):
            raise OptionError(f"{option_name(keyword)} takes the name of one column, not {value!r}.")
        return _text_of(value)


@dataclass(frozen=True, kw_only=True)
class ColumnNames(Kind):
    """One name or several, as a tuple of texts. Commas are left in, since only the table knows if a name has one."""

    metavar: str = "COL[,COL]"
    repeats: ClassVar[bool] = True

    def check(self, keyword: str, value: Any) -> tuple[str, ...]:
        if value is None:
            return ()
        return tuple(map(_text_of, value if _is_many(value) else [value]))


@dataclass(frozen=True, kw_only=True)
class Directions(Kind):
    """A mapping of columns to +1 or -1, as a tuple of pairs. A column with 0 is left out."""

    metavar: str = "COL=+1"
    repeats: ClassVar[bool] = True

    def check(self, keyword: str, value: Any) -> tuple[tuple[str, int], ...]:
        if value is None:
            return ()
        if isinstance(value, tuple) and all(isinstance(pair, tuple) and len(pair) == 2 for pair in value):
            value = dict(value)
        if not isinstance(value, Mapping):
            raise OptionError(f"{keyword} takes a direction for each column, as in {{'area': +1}}, not {value!r}.")
        for name, direction in value.items():
            if not isinstance(direction, Real) or isinstance(direction, bool) or direction not in (-1, 0, 1):
                raise OptionError(f"The direction of {name!r} must be +1 or -1, not {direction!r}.")
        return tuple((str(name), int(direction)) for name, direction in value.items() if direction)

    def parse(self, text: str) -> dict[str, int]:
        if not re.fullmatch(r"(.+?[=:][-+]?1)(,.+?[=:][-+]?1)*", text):
            raise OptionError(f"{text!r} is not a column with its direction, such as area=+1 or age=-1")
        return {name: int(direction) for name, direction in re.findall(r"(.+?)[=:]([-+]?1)(?:,|$)", text)}

    def join(self, values: list[dict[str, int]]) -> dict[str, int]:
        return {name: direction for directions in values for name, direction in directions.items()}


def _is_many(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "shape", None) != ()


def _text_of(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)
