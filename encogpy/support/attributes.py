"""Refusals of assignments that would have no effect."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, dataclass_transform

from encogpy.errors import AttributeUseError
from encogpy.support.subclasses import is_ours

Value = TypeVar("Value")


@dataclass_transform(frozen_default=True)
def frozen(advice: str = "", **options: bool) -> Callable[[type[Value]], type[Value]]:
    """A frozen dataclass that answers an assignment with a typed error, and with `advice` on what to do instead."""

    def refuse(instance: object, name: str, value: object) -> NoReturn:
        kind = type(instance).__name__
        raise AttributeUseError(
            f"{kind} cannot be changed, so {name} cannot be set. Make a new {kind}, and use that. {advice}".strip()
        )

    def decorate(kind: type[Value]) -> type[Value]:
        made: Any = dataclass(frozen=True, **options)(kind)
        made.__setattr__ = refuse
        return kind

    return decorate


class Guarded:
    """Takes an assignment only to a public name that has an effect. A user's subclass may keep what it likes."""

    def _is_settable(self, name: str) -> bool:
        kind = type(self)
        found = getattr(kind, name, None)
        return found.fset is not None if isinstance(found, property) else hasattr(kind, name)

    def _advice_on(self, name: str) -> str:
        """What to do in place of setting this."""
        return f"Make a new {type(self).__name__}."

    def _set(self, name: str, value: object) -> None:
        kind = type(self)
        if name.startswith("_") or self._is_settable(name) or not (is_ours(kind) or hasattr(kind, name)):
            object.__setattr__(self, name, value)
        # `data.x *= 2` edits the array in place, and then assigns that same array.
        elif not (hasattr(kind, name) and getattr(self, name, None) is value):
            settable = [known for known in dir(self) if known[0] != "_" and not callable(getattr(kind, known, None))]
            close = difflib.get_close_matches(name, list(filter(self._is_settable, settable)), n=1, cutoff=0.75)
            advice = f"Did you mean {close[0]}?" if close else self._advice_on(name)
            raise AttributeUseError(f"{kind.__name__}.{name} cannot be set: it would have no effect. {advice}")

    # Hidden from type checkers, which would otherwise allow every name.
    if not TYPE_CHECKING:
        __setattr__ = _set
