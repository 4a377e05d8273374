"""Copying to a GPU at the speed of the bus, while its kernels go on."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.runtime.driver import opencl
from encogpy.runtime.failures import translated
from encogpy.runtime.queue import Buffer, Queue

_MOST_THREADS = 12


@dataclass(frozen=True)
class Piece:
    """`write` fills a flat array with `count` of the buffer's elements, from `first` on."""

    buffer: Buffer
    first: int
    count: int
    write: Callable[[NDArray[Any]], None]


class Transfer:
    """Each thread writes a piece to pinned host memory, and copies it from there on a second queue."""

    def __init__(self, queue: Queue, piece_bytes: int) -> None:
        self._cl, self._action, cl = opencl(), f"copying to {queue.device}", opencl()
        self.threads = min(os.cpu_count() or 1, _MOST_THREADS)
        self._pool, self._stages = ThreadPoolExecutor(self.threads, "encogpy-copy"), SimpleQueue[NDArray[np.uint8]]()
        with translated(self._action):
            self._copies = cl.CommandQueue(queue._context)
            for _ in range(self.threads):
                pinned = cl.Buffer(queue._context, cl.mem_flags.ALLOC_HOST_PTR, piece_bytes)
                stage, _ = cl.enqueue_map_buffer(self._copies, pinned, cl.map_flags.WRITE, 0, piece_bytes, np.uint8)
                self._stages.put(stage)

    def _copy(self, piece: Piece) -> None:
        stage, itemsize = self._stages.get(), piece.buffer.dtype.itemsize
        try:
            piece.write(host := stage[: piece.count * itemsize].view(piece.buffer.dtype))
            self._cl.enqueue_copy(self._copies, piece.buffer.handle, host, dst_offset=piece.first * itemsize)
        finally:
            self._stages.put(stage)

    def copy(self, pieces: Iterable[Piece]) -> None:
        """Return when all are on the device. No kernel may be using their buffers."""
        futures = []
        with translated(self._action):
            try:
                for piece in pieces:
                    futures.append(self._pool.submit(self._copy, piece))
                for future in futures:
                    future.result()
            finally:
                # After an error or Ctrl-C, none may still be writing.
                wait([future for future in futures if not future.cancel()])
            self._copies.finish()
