"""Objects that are pickled in a stored form, subclasses too, and copied without it."""

import copyreg
from copy import deepcopy
from typing import Any, Self, SupportsIndex

from encogpy.support.subclasses import added_names

_PICKLING_NAMES = frozenset(("__getstate__", "__setstate__", "__reduce__", "__slots__"))


class Portable:
    """Mends two habits of `copyreg`: it overlooks subclasses, and it makes `copy` take the slow way of a pickle."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        kind = type(self)
        reducer = next(filter(None, map(copyreg.dispatch_table.get, kind.__mro__)), None)
        # A subclass that says how it is pickled gets its way.
        if reducer is None or _PICKLING_NAMES.intersection(added_names(kind)):
            return super().__reduce_ex__(protocol)
        return reducer(self)

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        _set_state(duplicate, self.__getstate__())
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        _set_state(duplicate, deepcopy(self.__getstate__(), memo))
        return duplicate


def _set_state(instance: object, state: Any) -> None:
    """Fill an empty instance, as pickle does."""
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    vars(instance).update(attributes or {})
    for name, value in slots.items():
        setattr(instance, name, value)
