"""Writing a file so that readers, and a crash, see either the old one or the whole new one."""

import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from encogpy.errors import EncogError

PathLike: TypeAlias = str | os.PathLike[str]

_ABANDONED_SECONDS = 600


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")


@contextmanager
def _reported(path: PathLike, error_type: type[EncogError]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = "Its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror or error
        raise error_type(f"Cannot write {path}: {reason}. Any earlier file is unchanged.") from error


def _resolved(path: PathLike, error_type: type[EncogError]) -> Path:
    target = Path(os.path.realpath(path))  # Replace what a link points to, not the link.
    if target.exists() and not target.is_file():
        raise error_type(f"Cannot write {path}: it is a folder or a device, not a file.")
    return target


def require_writable(path: PathLike, error_type: type[EncogError]) -> None:
    """Fail before long work, rather than after it."""
    with _reported(path, error_type):
        draft = _draft_beside(_resolved(path, error_type))
        draft.touch(exist_ok=False)
        draft.unlink()
    # A process that is killed while it writes leaves its draft behind.
    for other in draft.parent.glob(f"{glob.escape(draft.name.rsplit('.', 2)[0])}.{'[0-9a-f]' * 8}.part"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                other.unlink()


@contextmanager
def replacing(path: PathLike, error_type: type[EncogError]) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of `path` once the block has ended without an error."""
    with _reported(path, error_type):
        target = _resolved(path, error_type)
        draft = _draft_beside(target)
        try:
            with draft.open("x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
