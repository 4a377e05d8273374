"""pyopencl's exceptions as ours. The status code decides, since pyopencl's classes vary by driver."""

from contextlib import ContextDecorator

from encogpy.errors import DeviceNotFoundError, KernelBuildError, OpenCLError, OutOfOpenCLResources
from encogpy.runtime.driver import INSTALL_HINT, opencl, require_same_process

OUT_OF_DEVICE_MEMORY = -4
OUT_OF_RESOURCES = -5
OUT_OF_HOST_MEMORY = -6
BUILD_FAILURE = -11
INVALID_BUFFER_SIZE = -61

USE_LESS = "Use a smaller network or fewer of them, allow or free more memory, or choose another device."
_TRY_ANOTHER = "Try another device, or device='numpy'."
_MEANINGS: dict[int, tuple[type[OpenCLError], str]] = {
    -1: (DeviceNotFoundError, INSTALL_HINT),
    -1001: (DeviceNotFoundError, INSTALL_HINT),
    -2: (DeviceNotFoundError, "The device is not available: another program may hold it."),
    OUT_OF_DEVICE_MEMORY: (OutOfOpenCLResources, f"The device's memory is full. {USE_LESS}"),
    OUT_OF_RESOURCES: (OutOfOpenCLResources, f"The device ran out of resources or was reset. {USE_LESS}"),
    OUT_OF_HOST_MEMORY: (OutOfOpenCLResources, f"The host's memory is full. {USE_LESS}"),
    INVALID_BUFFER_SIZE: (OutOfOpenCLResources, f"A buffer is larger than the device allows. {USE_LESS}"),
    BUILD_FAILURE: (KernelBuildError, f"Update the driver. {_TRY_ANOTHER}"),
    -43: (
        KernelBuildError,
        f"The compiler refused its options: check PYOPENCL_BUILD_OPTIONS. {_TRY_ANOTHER}",
    ),
}
_OLD_POCL = (
    "This PoCL is too old to know your processor, as PyPI's pocl-binary-distribution often is. "
    f"Remove it. {INSTALL_HINT}"
)


def error_for(code: int | None, action: str, detail: str) -> OpenCLError:
    """Return the typed error for an OpenCL status, with advice. `action` follows the word "while"."""
    kind, advice = _MEANINGS.get(code or 0, (OpenCLError, _TRY_ANOTHER))
    if "unknown target CPU" in detail:
        advice = _OLD_POCL
    return kind(f"OpenCL failed while {action} (status {code}). {advice}\n{detail.strip()}", code)


class translated(ContextDecorator):
    """Turn a failure of the enclosed pyopencl calls into an OpenCLError that says what was going on.

    It encloses every launch, and a generator would take three times as long.
    """

    def __init__(self, action: str) -> None:
        self._action = action

    def __enter__(self) -> None:
        require_same_process()

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if isinstance(error, Exception) and isinstance(error, opencl().Error):
            raise from_driver(error, self._action) from error


def from_driver(error: Exception, action: str) -> OpenCLError:
    """Return the typed error for one that pyopencl raised."""
    # An error that pyopencl makes from a plain string has no code, and asking for it raises.
    return error_for(getattr(error, "code", None), action, str(error))
