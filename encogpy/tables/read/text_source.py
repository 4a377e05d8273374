"""A table's text, from a file, an archive or a pipe. It can be read again and again, but never past the limits."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from encogpy.errors import OptionError
from encogpy.support.faults import Unreadable, through_library
from encogpy.tables.read import limits

_BLOCK_BYTES = 1 << 18
# An archive that grows this many times is counted to its end before more is parsed, which takes far longer.
_SUSPECT_GROWTH = 100
# A value as a Python object, with its place in a row.
_OBJECT_BYTES = 64
_NO_CONTENT = b' \t\r\n,;|"\0'


def _open_only_member(file: IO[bytes]) -> IO[bytes]:
    """Open the one file in a zip archive."""
    with through_library("zipfile"):
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise Unreadable(f"it holds {len(names)} files, not one. Unpack the table first")
        limits.require_memory(archive.getinfo(names[0]).file_size)
        return archive.open(names[0])


UNPACKERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_only_member,
}


class Content(Enum):
    """Lines that pandas parses into arrays, or values between commas that each become a Python object."""

    LINES = auto()
    VALUES = auto()


@dataclass
class _Tally:
    """The size of the text so far. Its pieces are lines, or values."""

    content: Content
    size: int = 0
    pieces: int = 0
    empty_pieces: int = 0
    last_piece_bytes: int = 0

    def add(self, block: bytes) -> None:
        """Count the next block, and refuse a piece that is too long."""
        ends = [end for end in (b"\n\r," if self.content is Content.VALUES else b"\n\r") if end in block]
        first = min(map(block.find, ends), default=len(block))
        last = max(map(block.rfind, ends), default=-1)
        if self.last_piece_bytes + first > limits.MAX_LINE_BYTES:
            piece = "value" if self.content is Content.VALUES else "line"
            raise Unreadable(f"it has a {piece} of more than {limits.MAX_LINE_BYTES >> 20} MiB, which is the limit")
        self.last_piece_bytes = len(block) - last - 1 + (0 if ends else self.last_piece_bytes)
        codes = np.frombuffer(block, np.uint8)
        count = max((int(np.count_nonzero(codes == end)) for end in ends), default=0)
        self.size += len(block)
        self.pieces += count
        self.empty_pieces += 0 if block.lstrip(_NO_CONTENT) else count

    def require_limits(self, columns: int) -> None:
        """Refuse the text if it is beyond the limits, given that each line becomes so many cells."""
        limits.require_few_empty_lines(self.empty_pieces)
        if self.content is Content.VALUES:
            limits.require_memory(2 * self.size + _OBJECT_BYTES * self.pieces)
        else:
            limits.require_size(self.pieces - 1, 0)
            # A cell that is written takes a byte at least, for its separator.
            limits.require_density(self.pieces, columns, self.size)
            limits.require_memory(max(self.size, limits.CELL_BYTES * self.pieces * columns))


class _Blocks(io.RawIOBase):
    """A stream of what an iterator yields."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        count = min(len(rest), len(buffer))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


class TextSource:
    """Text that can be read again and again.

    Plain text is counted before it is parsed, and an archive while it is, so that it is unpacked no more often.

    Parameters
    ----------
    origin
        A file, which may be an archive or a pipe; the bytes themselves; or None for standard input.
    encoding
        By default UTF-8.
    content
        How the text will be parsed, which decides the memory that it needs.

    Raises
    ------
    OptionError
        If the encoding is unknown.
    Unreadable
        If the text is beyond the limits. An archive may raise it later, as it is read.
    """

    def __init__(
        self, origin: Path | bytes | None, encoding: str | None = None, content: Content = Content.LINES
    ) -> None:
        self._encoding = encoding or "utf-8-sig"
        self._content = content
        self._cells_per_line = 1
        try:
            "".encode(self._encoding)
        except LookupError:
            raise OptionError(f"Unknown encoding {encoding!r}. Try utf-8, cp1252, latin-1 or utf-16.") from None
        self._unpack = UNPACKERS.get(origin.suffix.lower()) if isinstance(origin, Path) else None
        self._stored = origin if isinstance(origin, bytes) else self._file_or_its_bytes(origin)
        # Of the whole text, once that is known.
        self._tally: _Tally | None = None
        if not self._unpack:
            self._count()
        # Where the text lies uncompressed in UTF-8, if it does.
        self.plain_file = self._stored if isinstance(self._stored, Path) and not (self._unpack or encoding) else None

    def expect_cells_per_line(self, count: int) -> None:
        """Each line will become this many cells, however short it is."""
        self._cells_per_line = count
        if self._tally:
            self._tally.require_limits(count)

    @contextmanager
    def opened(self) -> Iterator[IO[str]]:
        """Open the text from its start."""
        with self._open_streams() as (stored, unpacked):
            stream = unpacked if self._tally else io.BufferedReader(_Blocks(self._watch_growth(stored, unpacked)))
            with io.TextIOWrapper(stream, self._encoding) as text:
                yield text

    def _file_or_its_bytes(self, path: Path | None) -> Path | bytes:
        """The path of a regular file, or else all that comes through the pipe, which can be read only once."""
        if path and path.is_file():
            return path.absolute()
        with ExitStack() as stack:
            pipe = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
            kept = io.BytesIO()
            for block in self._count_blocks(pipe, _Tally(self._content)):
                limits.require_memory(2 * kept.tell())
                kept.write(block)
        return kept.getvalue()

    @contextmanager
    def _open_streams(self) -> Iterator[tuple[IO[bytes], Any]]:
        """The bytes as they are stored, and unpacked."""
        with (
            self._stored.open("rb") if isinstance(self._stored, Path) else io.BytesIO(self._stored) as stored,
            self._unpack(stored) if self._unpack else stored as unpacked,
        ):
            yield stored, unpacked

    def _count_blocks(self, stream: IO[bytes], tally: _Tally) -> Iterator[bytes]:
        """Yield a stream's blocks as long as their tally is within the limits."""
        for block in iter(partial(stream.read, _BLOCK_BYTES), b""):
            tally.add(block)
            tally.require_limits(self._cells_per_line)
            yield block

    def _count(self) -> None:
        """Tally the whole text without keeping it."""
        tally = _Tally(self._content)
        with self._open_streams() as (_, unpacked):
            for _block in self._count_blocks(unpacked, tally):
                pass
        self._tally = tally

    def _watch_growth(self, stored: IO[bytes], unpacked: IO[bytes]) -> Iterator[bytes]:
        """Yield an archive's blocks, but count it to its end first if it grows suspiciously."""
        tally = _Tally(self._content)
        for block in self._count_blocks(unpacked, tally):
            if not self._tally and tally.size > max(limits.MAX_LINE_BYTES, _SUSPECT_GROWTH * stored.tell()):
                self._count()
            yield block
        self._tally = tally
