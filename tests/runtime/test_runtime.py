"""Device select, builds, and the ways in which drivers misbehave."""

import shutil
from dataclasses import replace

import pytest
from cases import regression
from conftest import ROOT
from places import HAS_GPU, OPENCL_DEVICES, needs_opencl, needs_pocl

import encogpy as eg
from encogpy.runtime import placing, programs, queue
from encogpy.runtime.driver import opencl
from encogpy.runtime.failures import error_for

TRAIN = "eg.Trainer(eg.FlatNetwork([1, 1]), eg.Dataset([0], [1]), engine='general', device='cpu').iterate()"


@pytest.fixture
def broken_kernels(monkeypatch, tmp_path):
    """Return a function that plants a syntax error in a copy of a kernel file."""
    folder = shutil.copytree(programs.kernel_folder(), tmp_path / "cl")
    monkeypatch.setattr(programs, "kernel_folder", lambda: folder)
    return lambda pattern: [file.write_text(f"not OpenCL;\n{file.read_text()}") for file in folder.glob(pattern)]


def test_import_touches_no_driver(python):
    python("import sys, encogpy; assert 'pyopencl' not in sys.modules")


def test_devices_can_be_chosen_by_item_and_by_id():
    found = eg.devices()
    assert found[-1].id == "numpy"
    assert len({device.id for device in found}) == len(found)
    for device in found:
        assert eg.Trainer(*regression(), device=device).device == device
        assert eg.Trainer(*regression(), device=device.id).device == device


@needs_opencl
def test_auto_takes_the_first_device():
    assert eg.Trainer(*regression()).device == eg.devices()[0]


def test_named_device_never_falls_back():
    with pytest.raises(eg.DeviceNotFoundError, match=r"'gpu.*numpy") as caught:
        eg.Trainer(*regression(), device="gpu:99" if HAS_GPU else "gpu")
    assert caught.value.code in (-1, -1001)


def test_no_driver(python, no_driver):
    done = python(
        """
        import encogpy as eg, pytest
        arguments = eg.FlatNetwork([1, 1]), eg.Dataset([0], [1])
        assert eg.Trainer(*arguments).engine == "numpy"
        for options in ({"device": "cpu"}, {"engine": "general"}):
            with pytest.raises(eg.DeviceNotFoundError, match="pocl-opencl-icd"):
                eg.Trainer(*arguments, **options)
        """,
        **no_driver,
    )
    assert "Running on numpy. No OpenCL driver" in done.stderr


@needs_opencl
def test_failed_build(broken_kernels):
    broken_kernels("common/real.cl")
    with pytest.raises(eg.KernelBuildError, match=r"(?s)Update the driver.*unknown type name") as caught:
        eg.Trainer(*regression(), device=OPENCL_DEVICES[0])
    assert caught.value.code == -11
    with pytest.warns(eg.EncogWarning, match="Running on numpy. OpenCL failed while building"):
        assert eg.Trainer(*regression()).engine == "numpy"


@needs_opencl
def test_general_stands_in_for_a_tuned_engine_that_fails(broken_kernels):
    broken_kernels("nn/pass.cl")
    general = programs.kernel_folder() / "wired/tile.cl"
    original = ROOT / "cl" / "nn/pass.cl"
    general.write_text(general.read_text().replace('#include "nn/pass.cl"', original.read_text()))
    with pytest.warns(eg.EncogWarning, match="slower general engine"):
        assert eg.Trainer(*regression(), device=OPENCL_DEVICES[0]).engine == "general"


@needs_opencl
def test_device_without_float64(monkeypatch):
    lacking = replace(OPENCL_DEVICES[0], has_float64=False)
    monkeypatch.setattr(placing, "devices", lambda: [lacking, eg.devices()[-1]])
    monkeypatch.setattr(placing, "find_device", lambda _: lacking)
    with pytest.raises(eg.OptionError, match="has no float64"):
        eg.Trainer(*regression(), device=lacking, precision="float64")
    with pytest.warns(eg.EncogWarning, match="has no float64"):
        assert eg.Trainer(*regression(), precision="float64").engine == "numpy"


@needs_opencl
def test_kernel_that_exceeds_local_memory_is_never_launched():
    defines = {"DOUBLE": 0, "VECTOR": 1, "GROUP_SIZE": 64}
    with pytest.raises(eg.OutOfOpenCLResources, match="local memory"):
        queue.Queue(OPENCL_DEVICES[0]).kernel("update/fold.cl", "fold", defines, 64, local_memory=16)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        *((code, eg.OutOfOpenCLResources) for code in (-4, -5, -6, -61)),
        *((code, eg.DeviceNotFoundError) for code in (-1, -1001)),
        (-11, eg.KernelBuildError),
        (-54, eg.OpenCLError),
    ],
)
def test_errors_are_mapped_by_code(code, kind):
    error = error_for(code, "testing", "detail")
    assert (type(error), error.code) == (kind, code)


def test_old_pocl_is_recognised():
    assert "pocl-binary-distribution" in str(error_for(-11, "building", "error: unknown target CPU 'generic'"))


@needs_opencl
def test_second_trainer_compiles_nothing(monkeypatch):
    eg.Trainer(*regression())
    monkeypatch.setattr(opencl(), "Program", lambda *_: pytest.fail("compiled again"))
    assert eg.Trainer(*regression(seed=1)).iterate() > 0


@needs_pocl
@pytest.mark.sweep
def test_disk_cache_is_used_and_survives_damage(python, tmp_path):
    script = f"""
        import encogpy as eg
        from encogpy.runtime import driver, programs
        programs._PLATFORMS_WITH_OWN_CACHE = ()
        program = driver.opencl().Program
        driver.opencl().Program = lambda *given: print("source" if len(given) == 2 else "binary") or program(*given)
        assert {TRAIN} == 1
    """
    variables = {"XDG_CACHE_HOME": tmp_path, "POCL_CACHE_DIR": tmp_path / "pocl"}
    assert set(python(script, **variables).stdout.split()) == {"source"}
    assert set(python(script, **variables).stdout.split()) == {"binary"}
    for file in (tmp_path / "encogpy").iterdir():
        file.write_bytes(file.read_bytes()[:-100])
    assert set(python(script, **variables).stdout.split()) == {"source"}


@needs_pocl
@pytest.mark.sweep
def test_unusable_cache_folder(python, tmp_path):
    (tmp_path / "file").touch()
    done = python(f"import encogpy as eg; {TRAIN}", XDG_CACHE_HOME=tmp_path / "file", POCL_CACHE_DIR=None)
    assert not done.stderr


@needs_pocl
@pytest.mark.parametrize("first_use", ["use()", "ThreadPoolExecutor().submit(use).result()"])
def test_signal_handlers_survive_the_driver(python, first_use):
    done = python(f"""
        import signal, encogpy as eg
        from concurrent.futures import ThreadPoolExecutor
        numbers = [signal.SIGUSR1, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2] * 2
        for number in numbers:
            signal.signal(number, lambda *_: print("handled"))
        use = lambda: {TRAIN}
        {first_use}
        for number in numbers:
            signal.raise_signal(number)
    """)
    assert done.stdout.count("handled") == 10


@needs_pocl
def test_fork_after_use_is_an_error_and_not_a_hang(python):
    python(f"""
        import os, signal, encogpy as eg, pytest
        arguments = eg.FlatNetwork([1, 1]), eg.Dataset([0], [1])
        trainer = eg.Trainer(*arguments, device="cpu", engine="general")
        if os.fork() == 0:
            signal.alarm(20)
            for action in (trainer.iterate, lambda: {TRAIN}):
                with pytest.raises(eg.OpenCLError, match="spawn"):
                    action()
            with pytest.warns(eg.EncogWarning, match="forked"):
                assert eg.Trainer(*arguments).engine == "numpy"
            os._exit(0)
        assert os.wait()[1] == 0
        trainer.iterate()
    """)


@needs_opencl
def test_caches_can_be_switched_off(monkeypatch):
    arguments = eg.FlatNetwork([1, 1]), eg.Dataset([0], [1])
    eg.Trainer(*arguments, engine="general")
    compiled, program = [], opencl().Program
    monkeypatch.setattr(opencl(), "Program", lambda *given: compiled.append(given) or program(*given))
    monkeypatch.setenv("ENCOGPY_NO_CACHE", "1")
    assert eg.Trainer(*arguments, engine="general").iterate() == 1
    assert compiled
