"""The first contact with OpenCL, and the harm that drivers can do during it."""

import atexit
import ctypes
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from encogpy.errors import OpenCLError
from encogpy.runtime.once import MadeOnce
from encogpy.runtime.vendors import all_drivers_shown, named_libraries
from encogpy.support.host import allowed_cores, environment_with, thread_ids, usable_cores

INSTALL_HINT = (
    # pyopencl's wheel for macOS loads only Apple's driver, and conda's build loads that only through the wrapper.
    "Take pyopencl and PoCL both from conda: "
    "`pip uninstall pyopencl; conda install -c conda-forge pyopencl pocl-cpu ocl_icd_wrapper_apple`."
    if sys.platform == "darwin"
    else "Install your GPU vendor's driver, or PoCL for the CPU "
    "(`sudo apt-get install pocl-opencl-icd`, or `conda install -c conda-forge pocl-cpu`)."
)
NO_CACHE = "ENCOGPY_NO_CACHE"
POCL = "Portable Computing Language"
NVIDIA = "NVIDIA CUDA"
TESTED_PLATFORMS = (POCL, NVIDIA, "Oclgrind")
# PoCL 3 knows only the first. Later ones let it win over the second, but their TBB driver knows only the second.
_THREAD_SETTINGS = ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT")

# SIGFPE stays with PoCL, which needs it to survive a kernel's integer division by zero.
_GUARDED_SIGNALS = ("INT", "TERM", "HUP", "USR1", "USR2", "QUIT", "PIPE", "XFSZ", "XCPU")
_SIGACTION_BYTES = 512  # more than the struct takes on any system

_forked_after_use = False
_share_of_cores = 1 << 30


def _note_fork() -> None:
    global _forked_after_use
    _forked_after_use = True


def require_same_process() -> None:
    """Raise the error that stands in for a hang: a driver's threads do not survive `fork`."""
    if _forked_after_use:
        raise OpenCLError(
            "OpenCL cannot be used in a process forked from one that had already used it. "
            "Start workers with multiprocessing's 'spawn' or 'forkserver' method, or pass device='numpy'."
        )


@MadeOnce
def opencl() -> Any:
    """Import pyopencl, with its disk caches off: a locked or damaged one would stall or fail a build."""
    try:
        with environment_with(PYOPENCL_NO_CACHE=os.environ.get("PYOPENCL_NO_CACHE", "1")):
            import pyopencl
    except ImportError as error:
        raise OpenCLError(f"pyopencl cannot be imported ({error}). Reinstall it with pip.") from error
    return pyopencl


def caches_are_off() -> bool:
    """Whether the user has switched off all caches on disk."""
    return os.environ.get(NO_CACHE, "0") not in ("", "0")


def cache_home() -> Path:
    """Return the user's folder for caches, which may not exist."""
    # Path.expanduser would raise for a user with no home, as in many containers.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111


def chosen_threads() -> int | None:
    """The number of threads that the user has set for PoCL."""
    values = (os.environ.get(name, "").strip() for name in _THREAD_SETTINGS)
    return next((int(value) for value in values if value.isdecimal() and int(value)), None)


def cpu_threads() -> int:
    """How many threads a CPU's kernels should have."""
    return chosen_threads() or min(usable_cores(), _share_of_cores)


def share_cores(share: int) -> None:
    """Leave the other cores to processes beside this one."""
    global _share_of_cores
    _share_of_cores = share


def device_handles() -> tuple[Any, ...]:
    """Return pyopencl's object for every device, once each."""
    require_same_process()
    return _list_handles()


@MadeOnce
def _list_handles() -> tuple[Any, ...]:
    cl = opencl()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)
    if "OCL_ICD_FILENAMES" in os.environ:
        # Khronos's loader cuts this list short in C's environment, and MPI may have run that loader already.
        os.putenv("OCL_ICD_FILENAMES", os.environ["OCL_ICD_FILENAMES"])
    _give_pocl_a_cache()
    if caches_are_off():
        os.environ.update(POCL_KERNEL_CACHE="0", CUDA_CACHE_DISABLE="1")
    # Left alone, PoCL starts a thread for each of the machine's cores, whatever the affinity and the quota.
    threads = dict.fromkeys(_THREAD_SETTINGS, str(cpu_threads()))
    earlier_threads = thread_ids()
    with all_drivers_shown(Path(cl.__file__).parent), environment_with(**threads), _signal_handlers_kept():
        try:
            platforms = cl.get_platforms()
        except cl.Error:
            return ()
        # A driver that two vendor files name is listed twice. Twin cards share one platform, and stay.
        distinct: dict[tuple[str, ...], list[Any]] = {}
        for platform in platforms:
            try:
                handles = platform.get_devices()
                distinct.setdefault((platform.name, platform.version, *(h.name for h in handles)), handles)
            except cl.Error:
                continue  # One broken driver must not hide the others.
    if any(name == POCL for name, *_ in distinct) and "POCL_AFFINITY" not in os.environ:
        _bind_to_cores(thread_ids() - earlier_threads)
    return tuple(handle for handles in distinct.values() for handle in handles)


def _bind_to_cores(threads: set[int]) -> None:
    """Linux often wakes two of PoCL's threads on one core, and a short launch is over before it parts them.

    With a core to spare, processes would crowd on the same ones. With a thread too many, some are another driver's.
    PoCL's own setting takes the machine's first cores, whatever the affinity.
    """
    if len(threads) == cpu_threads() == len(cores := allowed_cores()):
        for thread, core in zip(sorted(threads), sorted(cores), strict=True):
            with suppress(OSError):  # A sandbox may forbid it.
                os.sched_setaffinity(thread, {core})


def why_no_driver() -> str:
    """The loader passes over a library that does not load, and says nothing."""
    for entry, library in named_libraries():
        try:
            ctypes.CDLL(library)
        except OSError as error:
            return f"No OpenCL driver works: {entry} names one that does not load ({error}). Install that one again."
    return f"No OpenCL driver with a device was found. {INSTALL_HINT}"


def _give_pocl_a_cache() -> None:
    """Without a folder to write to, PoCL silently lists no devices."""
    folder = Path(os.environ.get("POCL_CACHE_DIR") or cache_home() / "pocl" / "kcache")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        os.environ["POCL_CACHE_DIR"] = temporary = tempfile.mkdtemp(prefix="encogpy-pocl-")
        atexit.register(_remove_own_folder, temporary)


def _remove_own_folder(folder: str) -> None:
    if not _forked_after_use:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """Undo PoCL's takeover of the signal handlers. Unlike `signal.signal`, this works from any thread."""
    if os.name != "posix":
        yield
        return
    sigaction = ctypes.CDLL(None).sigaction
    saved = {
        int(getattr(signal, f"SIG{name}")): ctypes.create_string_buffer(_SIGACTION_BYTES) for name in _GUARDED_SIGNALS
    }
    for number, action in saved.items():
        sigaction(number, None, action)
    try:
        yield
    finally:
        for number, action in saved.items():
            sigaction(number, action, None)
