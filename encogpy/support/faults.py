"""What readers and writers raise, and how it reaches the user with the file's name."""

from collections.abc import Iterator
from contextlib import contextmanager

from encogpy.errors import EncogError
from encogpy.support.paths import PathLike


class Unreadable(Exception):
    """A fault in a file's content. The message completes the sentence "Cannot read FILE: ..."."""


class Unwritable(Exception):
    """What a format cannot hold. The message completes the sentence "Cannot write FILE: ..."."""


@contextmanager
def while_reading(path: PathLike, error_type: type[EncogError]) -> Iterator[None]:
    """Turn a failure to read in the block into an `error_type` that names the file."""
    try:
        yield
    except OSError as error:
        raise error_type(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise error_type(f"Cannot read {path}: it is not text in UTF-8, as a file of this name must be.") from error
    except MemoryError as error:
        raise error_type(f"Cannot read {path}: it is larger than this machine's memory.") from error
    except (Unreadable, EncogError) as error:
        raise error_type(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


@contextmanager
def through_library(package: str) -> Iterator[None]:
    """Another package reads a file in here. It may be missing, and fails on damage in too many ways to list."""
    try:
        yield
    except ImportError as error:
        raise Unreadable(f"its reader is not installed. Run `pip install {package}`") from error
    except (UnicodeError, MemoryError, Unreadable):
        raise
    except Exception as error:
        detail = str(error).partition("\n")[0] or type(error).__name__
        raise Unreadable(f"it is damaged, or not what its name says ({detail})") from error


@contextmanager
def while_writing(path: PathLike, error_type: type[EncogError]) -> Iterator[None]:
    """Turn an `Unwritable` in the block into an `error_type` that names the file."""
    try:
        yield
    except Unwritable as error:
        raise error_type(f"Cannot write {path}: {error}.") from error
