"""Refusals of assignments that would have no effect."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar, dataclass_transform

from encogpy.errors import AttributeUseError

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
