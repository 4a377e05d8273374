"""Installed copies, the examples and the docs."""

import re
import shutil
import sys

import pytest
from cases import swept
from conftest import ROOT
from places import needs_gcc, needs_opencl

TRAIN = """
import site, sys
site.addsitedir("installed")
sys.path.insert(0, sys.path.pop(next(i for i, p in enumerate(sys.path) if p.endswith(sys.argv[1]))))
import encogpy as eg
from encogpy.runtime.programs import kernel_folder
trainer = eg.Trainer(eg.FlatNetwork([1, 1]), eg.Dataset([0, 1], [1, 3]), engine="general")
assert trainer.fit(200).loss < 1e-6
print(kernel_folder())
"""


@needs_opencl
@pytest.mark.parametrize("route", swept(["wheel", "sdist", "git", "editable"], 0))
def test_installed_copy_trains(route, spawn, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "dist"))
    if route in ("wheel", "sdist"):
        spawn(sys.executable, "-m", "build", "--no-isolation", f"--{route}", "--outdir", "dist", source)
        wanted = list((tmp_path / "dist").iterdir())
    elif route == "git":
        author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
        for command in (("init",), ("add", "."), (*author, "commit", "-m", "test")):
            spawn("git", "-C", source, *command)
        wanted = [f"git+{source.as_uri()}"]
    else:
        wanted = ["--editable", source]
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    spawn(sys.executable, "-m", "pip", "install", *offline, "--target", "installed", *wanted)

    home = source if route == "editable" else tmp_path / "installed"
    if route != "editable":
        shutil.rmtree(source)
    assert spawn(sys.executable, "-c", TRAIN, home.name).stdout.startswith(str(home))
    assert (tmp_path / "installed" / "bin" / "encogpy").exists()


@pytest.mark.sweep
def test_xor_example(spawn):
    assert re.findall(r"\[(\d)\.", spawn(sys.executable, ROOT / "examples" / "xor.py").stdout) == list("0110")


@pytest.mark.sweep
def test_regression_example(spawn):
    out = spawn(sys.executable, ROOT / "examples" / "regression.py").stdout
    assert float(re.search(r"new rows: (\d\.\d+)", out)[1]) < 0.06


@needs_gcc
@pytest.mark.sweep
def test_surrogate_example(spawn):
    out = spawn(sys.executable, ROOT / "examples" / "surrogate.py").stdout
    surrogate, true, from_c = map(float, re.findall(r"(\S+) mm", out))
    assert surrogate == from_c == pytest.approx(true, rel=0.05)
    assert 4.3 < true < 5


@pytest.mark.sweep
def test_palette_example(spawn, tmp_path):
    assert float(re.search(r"PSNR (\S+)", spawn(sys.executable, ROOT / "examples" / "palette.py").stdout)[1]) > 27
    assert (tmp_path / "palette.png").exists()


@pytest.mark.sweep
def test_survival_example(spawn):
    out = spawn(sys.executable, ROOT / "examples" / "survival.py").stdout
    weibull, cox = map(float, re.findall(r"correlation of (\S+)", out))
    assert min(weibull, cox) > 0.95
    assert float(re.search(r"shape is (\S+),", out)[1]) == pytest.approx(1.5, abs=0.1)


@pytest.mark.sweep
def test_neural_field_example(spawn, tmp_path):
    out = spawn(sys.executable, ROOT / "examples" / "neural_field.py").stdout
    plain, fourier, grid = map(float, re.findall(r"PSNR (\S+)", out))
    assert plain + 5 < fourier < 38 < grid
    assert (tmp_path / "neural_field.png").exists()


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "pattern", "is_right"),
    [
        ("burgers", r"error is (\S+)", lambda error: error < 2e-5),
        ("damping", r"damping is (\S+),", lambda damping: abs(damping - 2) < 0.2),
        ("gradient_surrogate", r"is (\S+)%", lambda without, with_gradients: with_gradients < without / 5),
    ],
)
def test_examples_of_equations(name, pattern, is_right, spawn, tmp_path):
    out = spawn(sys.executable, ROOT / "examples" / f"{name}.py").stdout
    assert is_right(*map(float, re.findall(pattern, out)))
    assert (tmp_path / f"{name}.png").exists()


@pytest.mark.sweep
def test_burst_example(spawn):
    out = spawn(sys.executable, ROOT / "examples" / "align_burst.py").stdout
    naive, solved = map(float, re.findall(r"off by (\S+)", out))
    assert solved < 0.1 < naive


@needs_opencl
@pytest.mark.sweep
def test_denoising_example(spawn):
    options = ("--patches", "30000", "--epochs", "3")
    out = spawn(sys.executable, ROOT / "examples" / "denoise.py", *options).stdout
    noisy, *denoised = map(float, re.findall(r"PSNR (\S+)", out))
    assert len(denoised) == 4
    assert min(denoised) > noisy + 2


@pytest.mark.parametrize(
    "page",
    swept(
        [
            "README.md",
            "docs/training.md",
            "docs/file-format.md",
            "docs/ensembles.md",
            "docs/methods.md",
            "docs/tutorial.md",
            "docs/using-a-model.md",
            "docs/migrating.md",
            "docs/long-runs.md",
            "docs/clustering.md",
            "docs/linear-algebra.md",
            "docs/forecasting.md",
            "docs/own-code.md",
            "docs/equations.md",
        ],
        0,
        2,
    ),
)
def test_python_in_the_docs_runs(page, python, spawn, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    spawn(sys.executable, "-c", "import encogpy as eg; eg.save(eg.FlatNetwork([2, 3, 1]), 'model.h5')")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    python("\n".join(blocks))


def test_own_loop_example(spawn, tmp_path):
    out = spawn(sys.executable, ROOT / "examples" / "own_loop.py").stdout
    assert float(re.search(r"(\S+)%", out)[1]) < 3
    assert "hasContext=t" in (tmp_path / "heater.eg").read_text()


def test_the_tutorials_commands_run(command, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    first, *others = (line.removeprefix("encogpy ") for line in lines)
    scores, notes = command(first)
    for line in others:
        command(f"{line} --hidden 8 --ensemble 2 --iterations 3" if line.startswith("fit") else line)
    decisions = re.search(r"```text\n(column.*?)```", page, re.DOTALL)[1]
    assert set(decisions.splitlines()) <= set(notes.splitlines())
    assert float(re.search(r"r2 +(\S+)", scores)[1]) > 0.95
    assert len((tmp_path / "prices.csv").read_text().splitlines()) == 6
