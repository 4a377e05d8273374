"""The GPU kernels on Oclgrind's simulated device, which reports races and bad accesses."""

import re
import shutil
import sys

import pytest
from cases import swept
from conftest import ROOT
from places import needs_oclgrind

pytestmark = needs_oclgrind

_KERNELS = ["general", "fused_cpu", "fused_gpu", "layered", "epoch", "jets", "around_training"]
# Slow when simulated, so left to `make test-all`. The usual run has them on the real devices.
_SLOW = (
    "(own_settings or published or every_kind_of_step or several_launches or members_match or test_traced"
    " or test_fields or test_freezing or test_new_rows or test_features or test_image_losses or test_embedding"
    " or on_jets)"
)
_SELECTIONS = [
    (f"({' or '.join(_KERNELS[1:])}) and not {_SLOW}", False),
    (f"{_KERNELS[0]} and not {_SLOW}", False),
    (f"({' or '.join(_KERNELS)}) and {_SLOW}", False),
    (" or ".join(_KERNELS), True),
]
_MARK = re.compile(r"mark\.simulated")


def simulate(spawn, root, *selection, device=(), check=True, sweep=None):
    """Only the files with such tests are given, because importing the others would take longer than running these."""
    files = [path for path in (root / "tests").glob("*/test_*.py") if _MARK.search(path.read_text())]
    marks = "simulated" + {None: "", True: " and sweep", False: " and not sweep"}[sweep]
    tests = ("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-m", marks, *selection)
    return spawn(
        "oclgrind", "--data-races", "--uniform-writes", *device, sys.executable, *tests, check=check, PYTHONPATH=root
    )


@pytest.mark.parametrize(("selection", "sweep"), swept(_SELECTIONS, 0))
def test_kernels_have_no_race_or_bad_access(spawn, selection, sweep):
    summary = simulate(spawn, ROOT, "-k", selection, device=("--compute-units", "2"), sweep=sweep).stdout.splitlines()[
        -1
    ]
    assert "passed" in summary
    assert sweep or "skipped" not in summary


@pytest.mark.sweep
@pytest.mark.parametrize("device", [("--max-wgsize", "1"), ("--max-wgsize", "8", "--local-mem-size", "4096")], ids=str)
def test_kernels_on_a_very_small_device(spawn, device):
    assert (
        "passed"
        in simulate(spawn, ROOT, "-k", "not fused_cpu and not epoch_gpu and not published", device=device).stdout
    )


def test_planted_race_fails(spawn, tmp_path):
    for name in ("cl", "encogpy", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    # The second write changes no result, so only the simulator can notice it.
    kernel = tmp_path / "cl" / "fused/fused_gpu.cl"
    kernel.write_text(kernel.read_text().replace("if (ITEM == 0) losses[", "if (ITEM < 2) losses["))
    done = simulate(spawn, tmp_path, "-x", "-k", "fused_gpu", check=False)
    assert done.returncode == 1
    assert "Oclgrind reported" in done.stdout
    assert "data race" in done.stdout
