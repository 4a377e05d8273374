"""How much memory this process may use."""

import os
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
