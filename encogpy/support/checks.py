"""Checks of users' arguments, so that every refusal reads the same way."""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeGuard

from encogpy.errors import OptionError


def unknown(what: str, name: object, valid: Collection[str]) -> OptionError:
    """The error for a name that is not among the valid ones, with the nearest as a hint."""
    close = difflib.get_close_matches(str(name).lower(), valid, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return OptionError(f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(valid)}.")


def one_of(what: str, name: object, valid: Collection[str]) -> str:
    """Return a name that is among the valid ones, or raise an `OptionError`."""
    if isinstance(name, str) and name in valid:
        return name
    raise unknown(what, name, valid)


def whole_number(what: str, value: object, *, at_least: int, at_most: int = 2**63 - 1) -> int:
    """Return an integer within the bounds, or raise an `OptionError`. A bool does not count as one."""
    if type(value) is int and at_least <= value <= at_most:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < at_least:
        raise OptionError(f"{what} must be a whole number of at least {at_least}, not {value!r}.")
    if int(value) > at_most:
        raise OptionError(f"{what} must be at most {at_most}, not {value!r}.")
    return int(value)


def real_number(
    what: str,
    value: object,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    below: float = math.inf,
    at_most: float = math.inf,
) -> float:
    """Return a finite number within the bounds, or raise an `OptionError`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise OptionError(f"{what} must be a finite number, not {value!r}.")
    number = float(value)
    for holds, bound in (
        (number >= at_least, f"at least {at_least:g}"),
        (number > above, f"above {above:g}"),
        (number <= at_most, f"at most {at_most:g}"),
        (number < below, f"below {below:g}"),
    ):
        if not holds:
            raise OptionError(f"{what} must be {bound}, not {value!r}.")
    return number


def is_list(value: object) -> TypeGuard[Collection[Any]]:
    """Whether a value is a collection. An array with no dimensions is not."""
    return isinstance(value, Collection) and getattr(value, "ndim", 1) > 0


def shape_of(what: str, value: object, with_channels: bool = False) -> tuple[int, ...]:
    """Check a shape of rows and columns, and perhaps channels. One number is the side of a square."""
    sides = tuple(value) if is_list(value) else (value, value)
    if not 2 <= len(sides) <= (3 if with_channels else 2):
        forms = "(rows, columns) or (rows, columns, channels)" if with_channels else "(rows, columns)"
        raise OptionError(f"{what} must be {forms}, not {value!r}.")
    return tuple(whole_number(f"Each side of {what}", side, at_least=1) for side in sides)
