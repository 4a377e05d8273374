"""Every error and warning that encogpy raises on purpose."""

import inspect
import warnings


class EncogError(Exception):
    """The base of all errors that encogpy raises on purpose. The message says what to do.

    It names options as its reader gives them: keywords in Python, and flags on the command line.

    Examples
    --------
    >>> try:
    ...     eg.fit({"x": [1, 2], "y": [3, 4]}, "y", split="group")
    ... except eg.EncogError as error:
    ...     print(error)
    A split by groups needs their column. Name it with `group=`.
    """


class OptionError(EncogError, ValueError):
    """An argument has an unknown name, is out of range, or contradicts another. It is a `ValueError` too."""


class DataError(EncogError, ValueError):
    """The data cannot be read, or does not suit the network. It is a `ValueError` too."""


class RowError(DataError, IndexError):
    """There is no such row."""


class CellTypeError(DataError, TypeError):
    """An array holds objects that are no numbers."""


class AttributeUseError(OptionError, AttributeError):
    """A trainer cannot be changed in that way."""


class CopyError(OptionError, TypeError):
    """A trainer cannot be copied or pickled."""


class ModelFileError(EncogError, ValueError):
    """A model or checkpoint cannot be read or written. It is a `ValueError` too."""


class DivergenceError(EncogError):
    """The loss or the weights stopped being finite. The network keeps its last finite weights."""


class OpenCLError(EncogError):
    """An OpenCL call failed.

    Parameters
    ----------
    message : str
        What failed, and what to try.
    code : int, optional
        The driver's status, if it gave one. It is kept as the attribute `code`.
    """

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class OutOfOpenCLResources(OpenCLError):
    """The device ran out of memory or of another resource."""


class DeviceNotFoundError(OpenCLError):
    """There is no OpenCL driver, or no device of the kind that was asked for."""


class KernelBuildError(OpenCLError):
    """The driver could not compile a kernel."""


class EncogWarning(UserWarning):
    """The work goes on, but not in the way that was preferred: on a slower device, for instance."""


def warn(message: str) -> None:
    """Give an EncogWarning at the caller's own line, however deep in this package it arises."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, EncogWarning, stacklevel=level)
