"""Copying to a GPU through pinned memory, while its kernels go on."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import cycle
from typing import Any

from numpy.typing import NDArray

from encogpy.runtime.driver import opencl
from encogpy.runtime.failures import translated
from encogpy.runtime.queue import Buffer, Queue
from encogpy.support.host import usable_cores
from encogpy.support.rounding import round_up

_MOST_THREADS = 12
_COPIES_IN_FLIGHT = 4
_ALIGNMENT = 128


@dataclass(frozen=True)
class Piece:
    """`write` fills a flat array with `count` of the buffer's elements, from `first` on."""

    buffer: Buffer
    first: int
    count: int
    write: Callable[[NDArray[Any]], None]


class Transfer:
    """Threads write the pieces to pinned host memory, from where a second queue copies them.

    The calling thread alone speaks to the driver, since not every one is as thread-safe as it should be.
    """

    def __init__(self, queue: Queue, piece_bytes: int) -> None:
        self._cl = opencl()
        self._action = f"copying to {queue.device}"
        cl = opencl()
        self.threads = min(usable_cores(), _MOST_THREADS)
        self._pool, stages = ThreadPoolExecutor(self.threads, "encogpy-copy"), self.threads + _COPIES_IN_FLIGHT
        with translated(self._action):
            self._copies = cl.CommandQueue(queue._context)
        self._stages = queue.pinned(stages * round_up(piece_bytes, _ALIGNMENT)).reshape(stages, -1)

    def copy(self, pieces: Iterable[Piece]) -> None:
        """Return when all are on the device. No kernel may be using their buffers."""
        writing: deque[tuple[Future[None], Piece, NDArray[Any]]] = deque()
        copying: deque[Any] = deque()

        def send_oldest() -> None:
            written, piece, host = writing[0]
            written.result()
            where = {"dst_offset": piece.first * host.itemsize, "is_blocking": False}
            copying.append(self._cl.enqueue_copy(self._copies, piece.buffer.handle, host, **where))
            self._copies.flush()
            writing.popleft()

        with translated(self._action):
            try:
                for piece, stage in zip(pieces, cycle(self._stages)):
                    if len(writing) == self.threads:
                        send_oldest()
                    if len(writing) + len(copying) == len(self._stages):
                        copying.popleft().wait()
                    host = stage[: piece.count * piece.buffer.dtype.itemsize].view(piece.buffer.dtype)
                    writing.append((self._pool.submit(piece.write, host), piece, host))
                while writing:
                    send_oldest()
            finally:
                # After an error or Ctrl-C too, nothing may still be using the stages.
                wait([written for written, _, _ in writing])
                self._copies.finish()
