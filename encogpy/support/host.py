"""The surroundings of this process: how much memory it may use, and whether it works alone."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_UNKNOWN = 1 << 62


@cache
def host_memory() -> int:
    """The machine's memory, or less where a container or a cluster's scheduler has set a limit."""
    limits = [_UNKNOWN]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            own = Path(line.split(":", 2)[-1].lstrip("/"))
            for group in (own, *own.parents):
                for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        limits.append(int(Path("/sys/fs/cgroup", file).read_text()))
    return min(limits)


def has_peers() -> bool:
    """Whether this is one of several MPI ranks. One of those may have no rows, if the others have some."""
    mpi = sys.modules.get("mpi4py.MPI")
    return bool(mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.Get_size() > 1)
