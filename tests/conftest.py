import gc
import os
import re
import secrets
import shlex
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from places import HAS_GPU

from encogpy.cli import main
from encogpy.engines import ready, tuned
from encogpy.runtime import programs

# Without it, scikit-learn skips one of its checks.
os.environ["SCIPY_ARRAY_API"] = "1"

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
_OCLGRIND_REPORT = re.compile(r"^\tKernel: |OCLGRIND FATAL", re.MULTILINE)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Oclgrind prints what it finds and still exits with 0, so a report must be made to fail its test."""
    report = yield
    if report.passed and report.when == "call" and _OCLGRIND_REPORT.search(report.capstderr):
        report.outcome, report.longrepr = "failed", f"Oclgrind reported:\n{report.capstderr[:3000]}"
    return report


def pytest_collection_finish():
    """The libraries and the tests themselves live to the end, so the garbage collector need not go through them."""
    gc.freeze()


def environment(**variables):
    """This checkout is importable. A variable set to None is removed."""
    path = os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    merged = {**os.environ, "PYTHONPATH": path, **variables}
    return {name: str(value) for name, value in merged.items() if value is not None}


@pytest.fixture
def spawn(tmp_path):
    """Run a command in an empty folder."""

    def run(*command, check=True, timeout=800, **variables):
        options = {"cwd": tmp_path, "env": environment(**variables), "timeout": timeout}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert not check or done.returncode == 0, (done.stdout + done.stderr)[-6000:]
        return done

    return run


@pytest.fixture
def python(spawn):
    """Run a script in a new process."""
    return lambda script, **options: spawn(sys.executable, "-c", textwrap.dedent(script), **options)


@pytest.fixture
def no_driver(tmp_path):
    """Environment variables under which the OpenCL loader finds nothing."""
    (tmp_path / "no-vendors").mkdir()
    return {"OCL_ICD_VENDORS": tmp_path / "no-vendors", "OCL_ICD_FILENAMES": None}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run `encogpy` in an empty folder, check its status, and return its output and its notes."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        found = main(shlex.split(line))
        captured = capsys.readouterr()
        assert found == status, captured.err
        return captured

    return run


@pytest.fixture(autouse=True)
def no_ready_engines():
    """One that an earlier test left would bypass what this one has patched."""
    ready._idle.clear()


@pytest.fixture(autouse=True)
def untuned(monkeypatch, tmp_path_factory):
    """What `encogpy tune` has found on this machine must not choose the tests' engines."""
    # Not `tmp_path`, which lists the folders of all earlier tests to make one more.
    folder = tmp_path_factory.getbasetemp() / "caches" / secrets.token_hex(8)
    monkeypatch.setattr(tuned, "cache_home", lambda: folder)


@pytest.fixture(autouse=True)
def quick_builds(request, monkeypatch):
    """PoCL's optimiser takes most of the time of these small tests, so `make test` leaves it to `make test-all`."""
    is_small = request.path.parent.name in ("engines", "optim", "training", "linalg")
    # One file tests each engine as it ships, and another process would round differently from this one.
    is_exempt = request.path.name == "test_engines.py" or "spawn" in request.fixturenames or HAS_GPU
    if request.config.option.markexpr == "not sweep" and is_small and not is_exempt:
        monkeypatch.setattr(programs, "_OPTIONS", (*programs._OPTIONS, "-cl-opt-disable"))


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts a background job with SIGINT ignored, which would hide the Ctrl-C that tests send."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
