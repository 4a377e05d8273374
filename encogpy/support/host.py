"""The surroundings of this process: how much memory and how many cores it may use, and whether it works alone."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_UNKNOWN = 1 << 62
_MEMBERSHIPS = Path("/proc/self/cgroup")
_CONTROL_GROUPS = Path("/sys/fs/cgroup")


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders that may limit this process, in either version of Linux's control groups."""
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                root = _CONTROL_GROUPS / controller if controllers else _CONTROL_GROUPS
                yield from (root / enclosing for enclosing in (group, *group.parents))


@cache
def host_memory() -> int:
    """The machine's memory, or less where a container or a cluster's scheduler has set a limit."""
    limits = [_UNKNOWN]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((group / name).read_text()))
    return min(limits)


@cache
def core_quota() -> int:
    """How many cores' time a container or a cluster's scheduler grants. Without a quota, a huge number."""
    limits = [_UNKNOWN]
    for group in _control_groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            # No limit is written as "max", or as -1.
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                if quota > 0:
                    limits.append(math.ceil(quota / period))
    return min(limits)


def allowed_cores() -> set[int]:
    """The numbers of the cores that this process may run on."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many threads of this process can be kept running."""
    return min(len(allowed_cores()), core_quota(), os.cpu_count() or 1)  # PYTHON_CPU_COUNT may lower the last.


def thread_ids() -> set[int]:
    """Those of this process, with the ones that libraries have started. Only Linux tells."""
    return {int(task.name) for task in Path("/proc/self/task").glob("*")}


@contextmanager
def environment_with(**variables: str) -> Iterator[None]:
    """Set variables for a library that reads them once, and leave none for child processes to take as the user's."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before:
            os.environ.pop(name, None)
        os.environ.update(before)


def has_peers() -> bool:
    """Whether this is one of several MPI ranks. One of those may have no rows, if the others have some."""
    mpi = sys.modules.get("mpi4py.MPI")
    return bool(mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.Get_size() > 1)
