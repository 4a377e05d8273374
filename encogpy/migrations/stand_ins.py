"""Classes that take the state of an old pickle, and turn into today's object."""

from collections.abc import Callable
from typing import Any, TypeAlias

State: TypeAlias = dict[str, Any]


def stand_in(convert: Callable[[State], object]) -> type:
    """Pickle makes an empty instance first, which others may already refer to. So that one changes its class."""

    class StandIn:
        def __setstate__(self, state: State) -> None:
            converted = convert(state)
            object.__setattr__(self, "__class__", type(converted))
            vars(self).update(vars(converted))

    return StandIn
