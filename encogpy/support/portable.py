"""Objects that are pickled in a stored form, subclasses too, and copied without it."""

import copyreg
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self, SupportsIndex

from encogpy.support.subclasses import added_names

_PICKLING_NAMES = frozenset(("__getstate__", "__setstate__", "__reduce__", "__slots__"))
# By class, what brings an earlier release's attributes up to date. Its pickles of a user's subclass name that subclass
# alone, so that no stand-in gets to convert them.
UPGRADES: dict[type, Callable[[dict[str, Any]], dict[str, Any]]] = {}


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
        duplicate.__setstate__(self.__getstate__())
        return duplicate

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = memo[id(self)] = object.__new__(type(self))
        duplicate.__setstate__(deepcopy(self.__getstate__(), memo))
        return duplicate

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        upgrade = next(filter(None, map(UPGRADES.get, type(self).__mro__)), dict)
        vars(self).update(upgrade(attributes or {}))
        for name, value in slots.items():
            setattr(self, name, value)
