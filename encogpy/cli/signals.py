"""SIGINT and SIGTERM as exceptions, for as long as a command runs."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from encogpy.runtime.mpi import MpiRanks
from encogpy.support.ranks import Ranks

# Schedulers and shells often send a signal twice. A later one means that the user will not wait for the checkpoint.
_GRACE_SECONDS = 5.0
_REPEAT_SECONDS = 0.01


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is handled as Ctrl-C is."""


def status_after(interruption: KeyboardInterrupt) -> int:
    """The exit status that a shell expects of a program which this signal has ended."""
    return 128 + (signal.SIGTERM if isinstance(interruption, Terminated) else signal.SIGINT)


@contextmanager
def interruptible(ranks: Ranks) -> Iterator[None]:
    """Raise SIGINT and SIGTERM as exceptions in the block. Under MPI, the first waits for all ranks."""
    times: list[float] = []

    def handle(number: int, frame: object) -> None:
        times.append(time.monotonic())
        interruption = Terminated() if number == signal.SIGTERM else KeyboardInterrupt()
        if len(times) == 1 and isinstance(ranks, MpiRanks) and ranks.size > 1:
            ranks.interruption = interruption
        elif len(times) == 1 or times[-1] - times[0] > _GRACE_SECONDS:
            raise interruption

    def repeat_if_swallowed(report: Any) -> None:
        """Python drops an exception that a handler raises inside a destructor."""
        if not isinstance(report.exc_value, KeyboardInterrupt):
            earlier_hook(report)
            return
        times.clear()
        number = status_after(report.exc_value) - 128
        threading.Timer(_REPEAT_SECONDS, signal.raise_signal, [number]).start()

    earlier_hook, sys.unraisablehook = sys.unraisablehook, repeat_if_swallowed
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    # A signal that the caller ignores, as a shell does for a job in the background, stays ignored.
    earlier = {n: signal.signal(n, handle) for n in numbers if signal.getsignal(n) not in (signal.SIG_IGN, None)}
    try:
        yield
    finally:
        sys.unraisablehook = earlier_hook
        for number, handler in earlier.items():
            signal.signal(number, handler)
