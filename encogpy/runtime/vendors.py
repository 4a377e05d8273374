"""The vendor files by which OpenCL's loader finds drivers: the system's, and a conda environment's."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from encogpy.support.host import environment_with

_SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")
_LOADER_SETTINGS = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")


def _registered(folder: Path) -> dict[Path, str]:
    """The library that each vendor file names."""
    files = (file for file in sorted(folder.glob("*.icd")) if file.is_file() and os.access(file, os.R_OK))
    return {file: os.fsdecode(file.read_bytes().strip()) for file in files}


def _is_usable_pocl(library: str) -> bool:
    path = Path(library)
    return "pocl" in path.name and (path.exists() or not path.is_absolute())


def _conda_drivers() -> dict[Path, str]:
    drivers = {}
    for prefix in filter(None, (sys.prefix, os.environ.get("CONDA_PREFIX"))):
        for file, name in _registered(Path(prefix, "etc", "OpenCL", "vendors")).items():
            beside = Path(prefix, "lib", name)
            drivers[file] = str(beside) if beside.exists() else name
    return drivers


def _joined_libraries(pyopencl_folder: Path) -> list[str]:
    """The system's drivers and conda's, or none where the loader needs no help."""
    is_from_conda = any(Path(sys.prefix, "conda-meta").glob("pyopencl-*.json"))
    conda, system = _conda_drivers().values(), _registered(_SYSTEM_VENDORS).values()
    if any(name in os.environ for name in _LOADER_SETTINGS) or not (conda or is_from_conda):
        return []
    # The wheel's loader reads this folder whatever it is told.
    has_pocl = any(map(_is_usable_pocl, _registered(pyopencl_folder / ".libs").values()))
    libraries = []
    for library in dict.fromkeys([*conda, *system] if is_from_conda else [*system, *conda]):
        # Two copies of PoCL in one process corrupt its heap.
        if not (has_pocl and _is_usable_pocl(library)):
            libraries.append(library)
            has_pocl |= _is_usable_pocl(library)
    return libraries


@contextmanager
def all_drivers_shown(pyopencl_folder: Path) -> Iterator[None]:
    """The loader in pyopencl's wheel overlooks conda's drivers, and conda's loader the system's, such as a GPU's.

    Both get one folder with all of them, since loaders before ocl-icd 2.3.5 take no list of libraries.
    """
    with ExitStack() as stack:
        if libraries := _joined_libraries(pyopencl_folder):
            with suppress(OSError):  # With nowhere to write, the loader still finds its usual drivers.
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="encogpy-vendors-"))
                for index, library in enumerate(libraries):
                    Path(folder, f"{index:03}.icd").write_bytes(os.fsencode(library) + b"\n")
                stack.enter_context(environment_with(OCL_ICD_VENDORS=folder))
        yield


def named_libraries() -> list[tuple[str, str]]:
    """Each library that the loader is told of, after the file or the variable that names it."""
    chosen = os.environ.get("OCL_ICD_VENDORS")
    files = _registered(Path(chosen)) if chosen else _registered(_SYSTEM_VENDORS) | _conda_drivers()
    listed = filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep))
    return [*((str(file), name) for file, name in files.items()), *(("OCL_ICD_FILENAMES", name) for name in listed)]
