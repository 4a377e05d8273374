"""The first contact with OpenCL, and the harm that drivers can do during it."""

import atexit
import ctypes
import functools
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from encogpy.errors import OpenCLError

INSTALL_HINT = (
    # pyopencl's wheel for macOS links Apple's framework, and loads no other driver.
    "Take pyopencl and PoCL both from conda: `pip uninstall pyopencl; conda install -c conda-forge pyopencl pocl-cpu`."
    if sys.platform == "darwin"
    else "Install your GPU vendor's driver, or PoCL for the CPU "
    "(`sudo apt-get install pocl-opencl-icd`, or `conda install -c conda-forge pocl-cpu`)."
)
_SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")
NO_CACHE = "ENCOGPY_NO_CACHE"
POCL, NVIDIA = "Portable Computing Language", "NVIDIA CUDA"
TESTED_PLATFORMS = (POCL, NVIDIA, "Oclgrind")

# SIGFPE stays with PoCL, which needs it to survive a kernel's integer division by zero.
_GUARDED_SIGNALS = ("INT", "TERM", "HUP", "USR1", "USR2", "QUIT", "PIPE", "XFSZ", "XCPU")
_SIGACTION_BYTES = 512  # more than the struct takes on any system

_first_contact = threading.Lock()
_forked_after_use = False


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


@functools.cache
def opencl() -> Any:
    """Import pyopencl, with its disk caches off: a locked or damaged one would stall or fail a build."""
    was_set = "PYOPENCL_NO_CACHE" in os.environ
    os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
    try:
        import pyopencl
    except ImportError as error:
        raise OpenCLError(f"pyopencl cannot be imported ({error}). Reinstall it with pip.") from error
    finally:
        if not was_set:
            os.environ.pop("PYOPENCL_NO_CACHE", None)
    return pyopencl


def caches_are_off() -> bool:
    return os.environ.get(NO_CACHE, "0") not in ("", "0")


def cache_home() -> Path:
    # Path.expanduser would raise for a user with no home, as in many containers.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111


def device_handles() -> tuple[Any, ...]:
    """Return pyopencl's object for every device, once each."""
    require_same_process()
    with _first_contact:
        return _list_handles()


@functools.cache
def _list_handles() -> tuple[Any, ...]:
    cl = opencl()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_note_fork)
    if "OCL_ICD_FILENAMES" in os.environ:
        # Khronos's loader cuts this list short in C's environment, and MPI may have run that loader already.
        os.putenv("OCL_ICD_FILENAMES", os.environ["OCL_ICD_FILENAMES"])
    _add_conda_drivers()
    _give_pocl_a_cache()
    if caches_are_off():
        os.environ.update(POCL_KERNEL_CACHE="0", CUDA_CACHE_DISABLE="1")
    with _signal_handlers_kept():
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
    return tuple(handle for handles in distinct.values() for handle in handles)


def _registered(folder: Path) -> dict[Path, str]:
    """The library that each vendor file names."""
    files = (file for file in sorted(folder.glob("*.icd")) if file.is_file() and os.access(file, os.R_OK))
    return {file: os.fsdecode(file.read_bytes().strip()) for file in files}


def _is_pocl(library: str) -> bool:
    return "pocl" in Path(library).name


def _add_conda_drivers() -> None:
    """Show the loader in pyopencl's wheel the drivers of a conda environment, which it overlooks."""
    if "OCL_ICD_VENDORS" in os.environ or "OCL_ICD_FILENAMES" in os.environ:
        return
    folders, libraries = (_SYSTEM_VENDORS, Path(opencl().__file__).with_name(".libs")), []
    seen = (name for folder in folders for name in _registered(folder).values())
    has_pocl = any(_is_pocl(name) and (Path(name).exists() or not Path(name).is_absolute()) for name in seen)
    for prefix in dict.fromkeys(filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX")))):
        for name in _registered(Path(prefix, "etc", "OpenCL", "vendors")).values():
            # Two copies of PoCL in one process corrupt its heap.
            if not (has_pocl and _is_pocl(name)):
                beside = Path(prefix, "lib", name)
                libraries.append(str(beside) if beside.exists() else name)
                has_pocl |= _is_pocl(name)
    if libraries:
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(libraries)


def why_no_driver() -> str:
    """The loader passes over a library that does not load, and says nothing."""
    entries = {
        str(file): name
        for file, name in _registered(Path(os.environ.get("OCL_ICD_VENDORS") or _SYSTEM_VENDORS)).items()
    }
    named = filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep))
    for entry, library in (*entries.items(), *(("OCL_ICD_FILENAMES", name) for name in named)):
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
