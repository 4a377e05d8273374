"""Ranks that talk through mpi4py.

A rank that fails would leave the others waiting for ever. So every exchange opens with a tiny one that says whether
all are well, and a rank that is not joins that instead.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import EncogError, OpenCLError, OptionError
from encogpy.runtime.devices import devices, is_emulated
from encogpy.runtime.driver import share_cores
from encogpy.support.host import allowed_cores, core_quota
from encogpy.support.ranks import ALONE, Ranks

Value = TypeVar("Value")


def _mpi() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        raise OptionError(f"MPI needs mpi4py and an MPI library ({reason}). Run `pip install mpi4py`.") from error
    return MPI


def world() -> "MpiRanks":
    """Return all the processes that the MPI launcher started."""
    return MpiRanks(_mpi().COMM_WORLD)


def ranks_of(comm: Any) -> Ranks:
    """Return the ranks that a `comm=` argument means, or raise OptionError."""
    if comm is None or isinstance(comm, Ranks):
        return comm or ALONE
    if not (hasattr(comm, "Split_type") and isinstance(comm, _mpi().Intracomm) and comm):
        raise OptionError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r}.")
    return MpiRanks(comm)


class MpiRanks(Ranks):
    """The processes of an mpi4py communicator. An error on one of them is raised on all."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._in_place = comm, _mpi().IN_PLACE
        self.rank = comm.Get_rank()
        self.size = comm.Get_size()
        node = comm.Split_type(_mpi().COMM_TYPE_SHARED, key=self.rank)
        self._local_rank = node.Get_rank()
        self._cores_of_neighbours: list[set[int]] = node.allgather(allowed_cores())
        node.Free()
        # A signal handler leaves it here, and all ranks raise it at their next exchange.
        self.interruption: BaseException | None = None

    def device_for(self, wanted: Any) -> Any:
        """The ranks of a node take its GPUs in turn, or share out its cores."""
        cores = min(len(set().union(*self._cores_of_neighbours)), core_quota())
        share_cores(max(1, cores // len(self._cores_of_neighbours)))
        if wanted not in ("auto", "gpu", "accelerator"):
            return wanted
        kind = "gpu" if wanted == "auto" else wanted
        offered = [device for device in devices() if device.kind == kind and not is_emulated(device)]
        return offered[self._local_rank % len(offered)] if len(offered) > 1 else wanted

    def total(self, values: NDArray[Any]) -> NDArray[Any]:
        values = np.ascontiguousarray(values)
        self._exchange(lambda: self._comm.Allreduce(self._in_place, values))
        return values

    def gathered(self, value: Value) -> list[Value]:
        return list(self._exchange(lambda: self._comm.allgather(value)))

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
            self._exchange(lambda: None)
        except BaseException as error:
            if not _is_known_to_all(error):
                self._comm.Allreduce(self._in_place, np.array([1, 1]))
                self._reports(error)
                _known_to_all(error)
            raise

    def _exchange(self, action: Callable[[], Any]) -> Any:
        if interruption := self.interruption:
            self.interruption = None
            raise interruption
        present_and_failed = np.array([1, 0])
        try:
            self._comm.Allreduce(self._in_place, present_and_failed)
        finally:
            # Ctrl-C is raised just after that wait, and must not keep this rank from what the others do next.
            if present_and_failed[1]:
                raise _known_to_all(self._reports(None))
            result = action() if present_and_failed[0] == self.size else None
        return result

    def _reports(self, error: BaseException | None) -> BaseException:
        """Return the first failed rank's error."""
        reports = self._comm.allgather(error and _portable(error, self.rank))
        first: BaseException = next(report for report in reports if report is not None)
        return first


def _portable(error: BaseException, rank: int) -> BaseException:
    if isinstance(error, KeyboardInterrupt):
        return type(error)()
    if isinstance(error, OpenCLError):
        return type(error)(f"On rank {rank}: {error}", error.code)
    if isinstance(error, EncogError):
        return type(error)(f"On rank {rank}: {error}")
    return EncogError(f"On rank {rank}: {type(error).__name__}: {error}")


def _known_to_all(error: BaseException) -> BaseException:
    vars(error)["_known_to_all"] = True
    return error


def _is_known_to_all(error: BaseException | None) -> bool:
    return error is not None and ("_known_to_all" in vars(error) or _is_known_to_all(error.__cause__))
