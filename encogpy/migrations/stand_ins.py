"""Classes that take the state of an old pickle, and turn into today's object."""

from collections.abc import Callable
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]


def stand_in(base: type, convert: Callable[[State], object]) -> type:
    """Pickle makes an empty instance first, which others may already refer to. So that one changes its class.

    Python allows that only between classes of one layout, so all that `convert` returns must derive from `base`.
    """

    def take_state(instance: object, state: State) -> None:
        converted = convert(state)
        object.__setattr__(instance, "__class__", type(converted))
        vars(instance).update(vars(converted))

    return type(f"Old{base.__name__}", (base,), {"__setstate__": take_state})
