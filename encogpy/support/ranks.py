"""The processes that share a training run. Here there is one; runtime/mpi.py has several."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from numpy.typing import NDArray

from encogpy.errors import OptionError

Value = TypeVar("Value")


class Ranks:
    """The collective calls of a run, here for one process. Every rank must make the same ones, in the same order."""

    rank, size = 0, 1

    def total(self, values: NDArray[Any]) -> NDArray[Any]:
        """The sum over the ranks. It may take the place of `values`."""
        return values

    def gathered(self, value: Value) -> list[Value]:
        """Every rank's value, in the ranks' order."""
        return [value]

    def together(self) -> AbstractContextManager[None]:
        """An error in the block, on any rank, is raised on all."""
        return nullcontext()

    def device_for(self, wanted: Any) -> Any:
        """The device for this rank, given the one that the user asked for."""
        return wanted

    def first(self, value: Value) -> Value:
        """Rank 0's value."""
        values: list[Any] = self.gathered(None if self.rank else value)
        return values[0] if self.rank else value

    def require_same(self, what: str, value: object) -> None:
        """Raise an `OptionError` on all ranks if their values differ."""
        first, *others = self.gathered(value)
        for rank, other in enumerate(others, start=1):
            if other != first:
                raise OptionError(f"All ranks need the same {what}, but rank 0 has {first} and rank {rank} {other}.")

    def share_of(self, rows: int) -> slice:
        """This rank's range of so many rows."""
        return slice(rows * self.rank // self.size, rows * (self.rank + 1) // self.size)


ALONE = Ranks()
