"""A network's weights on the host, kept current at no cost while nobody looks at them."""

import threading
import weakref
from collections.abc import Callable

import numpy as np

from encogpy.support.arrays import Floats

_LOCK = threading.RLock()


class WeightStore:
    """A trainer leaves what computes the new weights, and need not look for edits unless they were lent out."""

    _revision: object = None
    # The weights of that revision, for as long as a user may have edited them since.
    _seen: Floats | None = None

    def __init__(self, values: Floats) -> None:
        self._values, self._version, self._revision = values, 0, object()
        # The last version whose weights were found to be finite.
        self.finite_version: int | None = None
        self._pending: Callable[[], Floats] | None = None
        self._lent: Callable[[], Floats | None] = lambda: None

    @property
    def version(self) -> int | None:
        """It differs after any change. None means that a user holds the weights, and may change them at any time."""
        return self._version if self._lent() is None else None

    def revision(self) -> object:
        """A token that stays the same object for as long as the weights stay the same, even while they are lent."""
        with _LOCK:
            is_lent = self._lent() is not None
            if is_lent or self._seen is not None:
                values = self.current()
                if self._seen is None or not np.array_equal(self._seen.view(np.int64), values.view(np.int64)):
                    self._seen, self._revision = values.copy(), object()
                if not is_lent:
                    self._seen = None
            return self._revision

    def current(self) -> Floats:
        """For reading only."""
        if self._pending is not None:
            with _LOCK:
                if self._pending is not None:
                    self._values[:] = self._pending()
                    self._pending = None
        return self._values

    def lend(self) -> Floats:
        """An array that the user may edit at any time, for as long as they hold it."""
        with _LOCK:
            values, self._version = self.current(), self._version + 1
            self._revision = object()
            if (lent := self._lent()) is None:
                # Over a buffer, so that every view of it keeps this array alive, and not the one beneath.
                lent = np.frombuffer(values.data)
                self._lent = weakref.ref(lent)
            return lent

    def replace(self, compute: Callable[[], Floats]) -> None:
        """`compute` must not depend on what a device does from now on."""
        with _LOCK:
            self._pending, self._version = compute, self._version + 1
            self._revision = object()
            if self._lent() is not None:
                self.current()
