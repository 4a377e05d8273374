"""Things that the whole process shares, and that must not be made twice."""

import functools
import threading
from collections.abc import Callable
from typing import Generic, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Made = TypeVar("Made")


class MadeOnce(Generic[*Arguments, Made]):
    """As `functools.cache`, which would let threads that ask together each make their own."""

    def __init__(self, make: Callable[[*Arguments], Made]) -> None:
        functools.update_wrapper(self, make)
        self._make, self._lock = make, threading.Lock()
        self._made: dict[tuple[*Arguments], Made] = {}

    def __call__(self, *arguments: *Arguments) -> Made:
        if arguments not in self._made:
            with self._lock:
                if arguments not in self._made:
                    self._made[arguments] = self._make(*arguments)
        return self._made[arguments]

    def cache_clear(self) -> None:
        """Forget all that was made."""
        self._made.clear()
