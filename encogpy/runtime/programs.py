"""From files in cl/ and a set of defines to a built program, compiling as seldom as possible."""

import functools
import hashlib
import os
import re
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from encogpy.runtime.devices import Device, handle_of
from encogpy.runtime.driver import NVIDIA, POCL, cache_home, caches_are_off, opencl
from encogpy.runtime.failures import translated
from encogpy.runtime.once import MadeOnce

Defines: TypeAlias = Mapping[str, int | str]
Files: TypeAlias = str | tuple[str, ...]

# -w: PoCL's harmless warnings would reach the user's terminal.
_OPTIONS = ("-w",)
_PLATFORMS_WITH_OWN_CACHE = (POCL, NVIDIA, "Oclgrind")
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
# cl/gemm/product_warpgroup.cl hides Hopper's instructions behind this mark.
_HIDDEN = b"/* sm_90a */ // "
_DIGEST_BYTES = hashlib.sha256().digest_size
# Warning filters and pyopencl's generated code are the whole process's, so one thread at a time may change them.
_building = threading.Lock()


@contextmanager
def _generating_code() -> Iterator[None]:
    """pyopencl writes Python code for each kernel. Release 2024.3 reuses its name, at which later pytools warn."""
    with _building, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Overwriting existing generated code")
        yield


@functools.cache
def kernel_folder() -> Path:
    """cl/ lies inside the package when that was installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "cl" if (package / "cl").is_dir() else package.parent / "cl"


def source_of(files: Files, defines: Defines) -> str:
    """Return the text that a driver compiles: the defines, and then the files with their includes."""
    header = "".join(
        f"#define {name} {value if isinstance(value, str) else int(value)}\n" for name, value in defines.items()
    )
    return header + _text_of(kernel_folder(), (files,) if isinstance(files, str) else files)


@functools.cache
def _text_of(folder: Path, files: tuple[str, ...]) -> str:
    seen: set[str] = set()
    return "\n".join(_with_includes(folder, file, seen) for file in files)


def _with_includes(folder: Path, file: str, seen: set[str]) -> str:
    """Paste includes in, once each. Drivers' caches miss edits to included files, and `-I` breaks on spaces."""
    if file in seen:
        return ""
    seen.add(file)
    text = (folder / file).read_text(encoding="utf-8")

    def paste(match: re.Match[str]) -> str:
        next_line = text.count("\n", 0, match.start()) + 2
        return f'{_with_includes(folder, match[1], seen)}\n#line {next_line} "{file}"'

    return f'#line 1 "{file}"\n{_INCLUDE.sub(paste, text)}'


@MadeOnce
def context_of(device: Device) -> Any:
    """Return the device's one OpenCL context."""
    with translated(f"opening {device}"):
        return opencl().Context([handle_of(device)])


class Program:
    """It keeps the kernel objects that are no longer in use, because pyopencl leaks some code for each new one."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self._idle: dict[str, list[KernelObject]] = {}

    def take_kernel(self, name: str) -> "KernelObject":
        """Return a kernel that nobody else holds. One that was given back is used again."""
        with suppress(IndexError):
            return self._idle.setdefault(name, []).pop()
        with _generating_code():
            return KernelObject(opencl().Kernel(self._handle, name), self._idle[name])


@dataclass
class KernelObject:
    """pyopencl's kernel, which holds its arguments and so serves one user at a time."""

    handle: Any
    _idle: list["KernelObject"]
    _is_typed: bool = False

    def declare(self, types: list[Any]) -> None:
        """Told the types of the arguments, pyopencl sets a number fifty times faster."""
        if not self._is_typed:
            with _generating_code():
                self.handle.set_scalar_arg_dtypes(types)
            self._is_typed = True

    def give_back(self) -> None:
        """Let the program lend it again."""
        self._idle.append(self)


def built(device: Device, source: str, *, flushes_denormals: bool = False) -> Program:
    """Return the program of this source, from a cache if one has it."""
    options = (*_OPTIONS, "-cl-denorms-are-zero") if flushes_denormals else _OPTIONS
    with _building:  # Threads that want the same program wait for one build.
        if caches_are_off():
            return Program(_build(device, source, options, None))
        return _cached_build(device, source, options)


@functools.lru_cache(maxsize=64)
def _cached_build(device: Device, source: str, options: tuple[str, ...]) -> Program:
    file = None if device.platform in _PLATFORMS_WITH_OWN_CACHE else _cache_file(device, source, options)
    return Program(_build(device, source, options, file))


def _build(device: Device, source: str, options: tuple[str, ...], file: Path | None) -> Any:
    cl, context = opencl(), context_of(device)
    with warnings.catch_warnings(), translated(f"building a kernel for {device}"):
        warnings.simplefilter("ignore", cl.CompilerWarning)  # NVIDIA's log is never empty.
        if file and (binary := _stored_binary(file)):
            with suppress(cl.Error):
                return cl.Program(context, [handle_of(device)], [binary]).build(list(options))
        program = cl.Program(context, source).build(list(options), cache_dir=False)
        if device.platform == NVIDIA and _HIDDEN in (ptx := program.binaries[0]):
            program = cl.Program(context, [handle_of(device)], [_for_hopper(ptx)]).build(list(options))
        if file:
            _store_binary(file, program.binaries[0])
        return program


def _for_hopper(ptx: bytes) -> bytes:
    """NVIDIA's binaries are assembly text. No option makes its compiler target sm_90a, but its loader takes that."""
    return re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx).replace(_HIDDEN, b"")


def _cache_file(device: Device, source: str, options: tuple[str, ...]) -> Path:
    options = (*options, os.environ.get("PYOPENCL_BUILD_OPTIONS", ""))
    key = "\0".join((device.platform, device.name, device.driver, *options, source))
    return cache_home() / "encogpy" / hashlib.sha256(key.encode()).hexdigest()


def _stored_binary(file: Path) -> bytes | None:
    """A damaged binary can crash a driver, so each is stored behind its checksum."""
    try:
        content = file.read_bytes()
    except OSError:
        return None
    digest, binary = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return binary if hashlib.sha256(binary).digest() == digest else None


def _store_binary(file: Path, binary: bytes) -> None:
    with suppress(OSError):  # A cache that cannot be written only costs time.
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.write_bytes(hashlib.sha256(binary).digest() + binary)
            draft.replace(file)
