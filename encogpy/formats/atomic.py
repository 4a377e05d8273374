"""Writing a file so that readers, and a crash, see either the old one or the whole new one.

A file is replaced only by one of its kind, and never if it is write-protected.
"""

import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from encogpy.errors import EncogError
from encogpy.formats.contents import Content, content_of
from encogpy.support.paths import PathLike

_ABANDONED_SECONDS = 600
_WRITE_BITS = 0o222
# Windows refuses a rename while another process has either file open, as virus scanners do for a moment.
_RENAME_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.5, 1.0)


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.part")


@contextmanager
def _reporting_failure(path: PathLike, error_type: type[EncogError]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = "Its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror or error
        raise error_type(f"Cannot write {path}: {reason}. Any earlier file is unchanged.") from error


def _resolve_target(path: PathLike, error_type: type[EncogError]) -> Path:
    """The file that a write to this path would replace. A folder, a device or a protected file is refused."""
    target = Path(os.path.realpath(path))  # Replace what a link points to, not the link.
    if target.exists() and not target.is_file():
        raise error_type(f"Cannot write {path}: it is a folder or a device, not a file.")
    # A rename asks only for the folder's permission, and root has every permission.
    if target.exists() and not (target.stat().st_mode & _WRITE_BITS and os.access(target, os.W_OK)):
        raise error_type(f"Cannot write {path}: it is write-protected. Choose another name.")
    return target


def _require_same_kind(path: PathLike, content: Content, error_type: type[EncogError]) -> None:
    """Refuse to replace a file by another kind of content, such as a model by a data set."""
    target = _resolve_target(path, error_type)
    suffix = Path(path).suffix.lower()
    if not (target.exists() and target.stat().st_size):
        return
    found = content_of(target, suffix)
    advice = "Choose another name, or remove that file first."
    if found != content:
        is_known = found in (Content.MODEL, Content.DATA_SET)
        what = found.value if is_known else "something that encogpy did not write, or is damaged"
        new = "results" if content == Content.OTHER else content.value
        raise error_type(f"Cannot write {path}: it holds {what}, and would be lost to {new}. {advice}")
    # Tables and pictures are known by their names alone.
    if found == Content.OTHER and target.suffix.lower() != suffix:
        raise error_type(f"Cannot write {path}: it is a link to {target}, which is another kind of file. {advice}")


def require_writable(path: PathLike, error_type: type[EncogError], content: Content = Content.OTHER) -> None:
    """Refuse a path that cannot be written, before long work. `content` is what the new file will hold."""
    with _reporting_failure(path, error_type):
        _require_same_kind(path, content, error_type)
        draft = _draft_beside(_resolve_target(path, error_type))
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
    with _reporting_failure(path, error_type):
        target = _resolve_target(path, error_type)
        draft = _draft_beside(target)
        try:
            with draft.open("x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                _require_same_kind(path, content_of(draft, Path(path).suffix.lower()), error_type)
                shutil.copymode(target, draft)
            _rename_patiently(draft, target)
        finally:
            with suppress(OSError):
                draft.unlink()


def _rename_patiently(draft: Path, target: Path) -> None:
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    draft.replace(target)


def is_refusal_of_access(error: EncogError) -> bool:
    """Whether a write failed as it does on Windows while another process has the file open, which may pass."""
    return isinstance(error.__cause__, PermissionError)
